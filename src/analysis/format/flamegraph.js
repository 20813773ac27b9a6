// Zoom and search for a flame graph. Names are only ever read from attributes and set as text.
(() => {
  const svg = document.getElementById("ground").ownerSVGElement;
  const margin = Number(svg.dataset.margin);
  const width = svg.width.baseVal.value - 2 * margin;
  const search = document.getElementById("search");
  const slack = 2e-9;
  const frames = [...svg.querySelectorAll(".frame")].map((node) => ({
    node,
    name: node.dataset.name,
    start: Number(node.dataset.start),
    share: Number(node.dataset.share),
    level: Number(node.dataset.level),
  }));

  const covers = (outer, inner) =>
    outer.level <= inner.level &&
    outer.start <= inner.start + slack &&
    outer.start + outer.share >= inner.start + inner.share - slack;

  function place(frame, start, share) {
    const x = margin + start * width;
    const room = Math.floor((share * width) / Number(svg.dataset.letter));
    const [, box, label] = frame.node.children;
    box.setAttribute("x", x);
    box.setAttribute("width", share * width);
    label.setAttribute("x", x + 3);
    label.textContent =
      frame.name.length < room ? frame.name : room < 4 ? "" : `${frame.name.slice(0, room - 3)}..`;
  }

  function zoom(chosen) {
    for (const frame of frames) {
      const isInside = covers(chosen, frame);
      const isAbove = !isInside && covers(frame, chosen);
      frame.node.style.display = isInside || isAbove ? "" : "none";
      frame.node.classList.toggle("above", isAbove);
      if (isInside)
        place(frame, (frame.start - chosen.start) / chosen.share, frame.share / chosen.share);
      else place(frame, 0, 1);
    }
  }

  function highlight() {
    const wanted = search.value.toLowerCase();
    let share = 0;
    let outermost = null;
    // Each frame follows its caller, and one inside a match adds nothing to it.
    for (const frame of frames) {
      const matches = wanted !== "" && frame.name.toLowerCase().includes(wanted);
      frame.node.classList.toggle("match", matches);
      if (matches && !(outermost && covers(outermost, frame))) {
        outermost = frame;
        share += frame.share;
      }
    }
    document.getElementById("matched").textContent =
      wanted && `${(100 * share).toFixed(1)}% matched`;
  }

  for (const frame of frames) {
    frame.node.addEventListener("click", () => zoom(frame));
    frame.node.addEventListener("mouseenter", () => {
      document.getElementById("detail").textContent = frame.node.firstChild.textContent;
    });
  }
  document.getElementById("ground").addEventListener("click", () => zoom(frames[0]));
  search.addEventListener("input", highlight);
  if (svg === document.documentElement) window.scrollTo(0, svg.height.baseVal.value);
})();
