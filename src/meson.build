includes = [public_includes, include_directories('.')]

# What runs in applications as well as in the recorder. It allocates nothing.
shared_sources = files(
  'event/context.c', 'event/declaration.c', 'event/match.c',
  'expr/bind.c', 'expr/bind_compare.c', 'expr/extras.c', 'expr/program.c',
  'shm/buffer.c', 'shm/proc.c', 'shm/rundir.c',
)

library_sources = files(
  'lib/arena.c', 'lib/attachment.c', 'lib/binding.c', 'lib/catalog.c', 'lib/contexts.c',
  'lib/count.c', 'lib/defined.c', 'lib/emit.c', 'lib/gather.c', 'lib/log.c', 'lib/mappings.c',
  'lib/message.c', 'lib/perf_counters.c', 'lib/prepare.c', 'lib/scope.c', 'lib/scratch.c',
  'lib/sieve.c', 'lib/span.c', 'lib/stack.c', 'lib/startup.c', 'lib/thread.c', 'lib/vdso.c',
  'lib/writer.c',
)

# Prefetching for writing on x86-64; on arm64, atomics that need no helper from the compiler.
processor_flag = host_machine.cpu_family() == 'x86_64' ? '-mprfchw' : '-mno-outline-atomics'

library_objects = static_library('weft-objects', library_sources, shared_sources,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  # Loops must not become calls into libc, which sanitizers and other programs intercept. Without a
  # PLT, no call runs the dynamic linker, which a signal handler could have interrupted.
  c_args: ['-fno-builtin', '-fno-plt', '-U_FORTIFY_SOURCE', processor_flag],
  override_options: ['b_lto=false', 'b_sanitize=none'],
  pic: true,
)

library_version = '1.0.0'
version_script = meson.current_source_dir() / 'lib/libweft.map'
libweft = shared_library('weft',
  link_whole: library_objects,
  # Never unloaded: a span may outlive the plugin that began it.
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,now,-z,relro,-z,nodelete'],
  link_depends: 'lib/libweft.map',
  override_options: ['b_sanitize=none'],
  version: library_version,
  install: true,
)

custom_target('libweft.a',
  input: library_objects.extract_all_objects(recursive: false),
  output: 'libweft.a',
  command: [files('../tools/seal-archive'), '@OUTPUT@', find_program('objcopy'), find_program('ar'),
            '@INPUT@', '--', cc.cmd_array()],
  build_by_default: true,
  install: true,
  install_dir: get_option('libdir'),
)

# Outside the system's own folders, programs must be told where the library is when they run.
run_path = get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}']
import('pkgconfig').generate(libweft,
  description: 'Tracepoints for the Weft tracer',
  libraries: run_path,
  # A plugin that holds its own copy would leave that copy's mappings behind at each unload.
  libraries_private: '-Wl,-z,nodelete',
)

if not get_option('tool')
  subdir_done()
endif

core_dependencies = [
  dependency('capstone', include_type: 'system'), dependency('libbpf', version: '>= 1.0'),
  dependency('expat'), dependency('libdw'), dependency('libelf'), dependency('threads'), dependency('zlib'),
  cc.find_library('iberty'), cc.find_library('m'),
]

syscall_tables = []
foreach table, header : (host_machine.cpu_family() == 'x86_64' ?
    {'native': 'asm/unistd_64.h', 'compat': 'asm/unistd_32.h'} : {'native': 'asm/unistd.h'})
  syscall_tables += custom_target(
    output: 'syscalls-' + table + '.inc',
    command: [files('../tools/list-syscalls'), header, cc.cmd_array()],
    capture: true,
  )
endforeach
embedded = []
foreach name : ['flamegraph.js', 'report.css']
  embedded += custom_target(
    input: 'analysis' / name,
    output: name + '.inc',
    command: [files('../tools/embed'), '@INPUT@'],
    capture: true,
  )
endforeach
core = static_library('weft-core', embedded, shared_sources, syscall_tables,
  'base/descriptors.c', 'base/error.c', 'base/escape.c', 'base/facts.c', 'base/file.c',
  'base/map.c', 'base/memory.c', 'base/nearest.c', 'base/options.c', 'base/parallel.c',
  'base/random.c', 'base/real.c', 'base/strings.c', 'base/text.c', 'base/units.c', 'base/utc.c',
  'base/xml.c',
  'event/context_choice.c', 'event/level.c', 'event/loss.c', 'event/perf.c', 'event/probe.c',
  'event/quoting.c', 'event/selector.c', 'event/tracepoint_names.c', 'event/type.c',
  'expr/count_sample.c', 'expr/formula.c', 'expr/parse.c', 'expr/review.c', 'expr/rule.c',
  'expr/select.c', 'expr/typed.c',
  'symbols/btf.c', 'symbols/code.c', 'symbols/debug_info.c', 'symbols/demangle.c',
  'symbols/dwarf_types.c', 'symbols/frames.c', 'symbols/inlined.c', 'symbols/instruction.c',
  'symbols/jit.c', 'symbols/lines.c', 'symbols/locate.c', 'symbols/locations.c',
  'symbols/markers.c', 'symbols/notes.c', 'symbols/object.c', 'symbols/process_files.c',
  'symbols/resolver.c', 'symbols/scopes.c', 'symbols/table.c', 'symbols/unwind.c',
  'symbols/zstd_sections.c',
  'bpf/assembler.c', 'bpf/blocks.c', 'bpf/count.c', 'bpf/filter.c', 'bpf/generator.c',
  'bpf/loader.c', 'bpf/loops.c', 'bpf/memory.c', 'bpf/reading.c', 'bpf/record.c', 'bpf/stacks.c',
  'kernel/block.c', 'kernel/call_table.c', 'kernel/catalog.c', 'kernel/contexts.c',
  'kernel/counts.c', 'kernel/fetch_syntax.c', 'kernel/fexit.c', 'kernel/handover.c',
  'kernel/hooks.c', 'kernel/kernel.c', 'kernel/later_contexts.c', 'kernel/links.c',
  'kernel/marker_arguments.c', 'kernel/probe_branches.c', 'kernel/probe_fields.c',
  'kernel/probe_functions.c', 'kernel/probe_gaps.c', 'kernel/probe_print.c',
  'kernel/probe_programs.c', 'kernel/probes.c', 'kernel/return_pools.c', 'kernel/samples.c',
  'kernel/scheduler.c', 'kernel/scope.c', 'kernel/source.c', 'kernel/statedump.c',
  'kernel/syscall_arguments.c', 'kernel/syscall_blocks.c', 'kernel/syscall_compat.c',
  'kernel/syscall_exec.c', 'kernel/syscall_kept.c', 'kernel/syscall_programs.c',
  'kernel/syscalls.c', 'kernel/task.c', 'kernel/tracefs.c', 'kernel/tracepoints.c',
  'kernel/tracer.c', 'kernel/uprobe_safety.c', 'kernel/wakers.c',
  'ctf/code_names.c', 'ctf/conventions.c', 'ctf/decoder.c', 'ctf/decoder_packets.c',
  'ctf/evictor.c', 'ctf/feed.c', 'ctf/layout.c', 'ctf/merge.c', 'ctf/metadata.c',
  'ctf/metadata_text.c', 'ctf/nested.c', 'ctf/packets.c', 'ctf/pauses.c', 'ctf/reader.c',
  'ctf/recordings.c', 'ctf/references.c', 'ctf/retention.c', 'ctf/schema.c', 'ctf/spool.c',
  'ctf/threads.c', 'ctf/trace_names.c', 'ctf/trim.c', 'ctf/tsdl.c', 'ctf/tsdl_lexer.c',
  'ctf/writer.c',
  'session/atlas.c', 'session/census.c', 'session/cgroup.c', 'session/changes.c',
  'session/checkup.c', 'session/command.c', 'session/compat.c', 'session/cpus.c', 'session/cuts.c',
  'session/drain.c', 'session/folder.c', 'session/foreground.c', 'session/guard.c',
  'session/id_map.c',
  'session/inlet.c', 'session/keeper.c', 'session/kernel_inlet.c', 'session/kernel_snapshot.c',
  'session/kernel_stacks.c', 'session/kernel_transcode.c', 'session/leftovers.c', 'session/namer.c',
  'session/output.c', 'session/output_archives.c', 'session/output_directories.c',
  'session/output_limits.c', 'session/output_sides.c', 'session/output_totals.c', 'session/parts.c',
  'session/posting.c', 'session/process.c', 'session/reach.c', 'session/recorder_config.c',
  'session/recording.c', 'session/recovery.c', 'session/region_file.c', 'session/ring_copy.c',
  'session/ring_sizes.c', 'session/ring_users.c', 'session/session.c', 'session/sideband.c',
  'session/state_sweep.c', 'session/table_reader.c', 'session/tenant.c', 'session/thread_search.c',
  'session/thread_store.c', 'session/timebase.c', 'session/transcode.c', 'session/types.c',
  'session/venue.c', 'session/will.c',
  'analysis/attribution.c', 'analysis/calls.c', 'analysis/count_print.c', 'analysis/counts.c',
  'analysis/covered_time.c', 'analysis/csv.c', 'analysis/flamegraph.c', 'analysis/heap.c',
  'analysis/kept_event.c', 'analysis/latencies.c', 'analysis/meaning.c', 'analysis/moment.c',
  'analysis/off_cpu.c', 'analysis/operands.c', 'analysis/pair_filter.c', 'analysis/pairs.c',
  'analysis/perfetto.c', 'analysis/perfetto_packets.c', 'analysis/perfetto_sched.c',
  'analysis/print.c', 'analysis/print_json.c', 'analysis/profile.c', 'analysis/query.c',
  'analysis/report.c', 'analysis/report_explain.c', 'analysis/report_json.c',
  'analysis/report_page.c', 'analysis/report_text.c', 'analysis/report_threads.c',
  'analysis/report_unfinished.c', 'analysis/report_words.c', 'analysis/shown_names.c',
  'analysis/sifter.c', 'analysis/stacks.c', 'analysis/story.c', 'analysis/syscall_values.c',
  'analysis/tasks.c', 'analysis/unfinished.c', 'analysis/value.c', 'analysis/wakers.c',
  'live/launcher.c', 'live/perf_counts.c', 'live/reactor.c', 'live/sweep.c', 'live/trigger.c',
  'control/config.c', 'control/daemon.c', 'control/engine.c', 'control/errands.c', 'control/hub.c',
  'control/hub_list.c', 'control/lookouts.c', 'control/map_export.c', 'control/map_rows.c',
  'control/maps.c', 'control/monitor.c', 'control/places.c', 'control/plan.c',
  'control/rule_config.c', 'control/runner.c', 'control/runner_cuts.c', 'control/saved_read.c',
  'control/saved_triggers.c', 'control/saved_write.c', 'control/server.c', 'control/tail.c',
  'control/tcp.c', 'control/trigger_config.c', 'control/trigger_store.c', 'control/viewers.c',
  'control/wire.c',
  c_args: '-DWEFT_COMPAT_FROM_BINDIR="@0@"'.format(compat_from_bindir),
  include_directories: includes,
  dependencies: core_dependencies,
)

executable('weft',
  'cli/advice.c', 'cli/background.c', 'cli/channels.c', 'cli/chunks.c', 'cli/complete.c',
  'cli/current.c', 'cli/doctor.c', 'cli/event_rules.c', 'cli/events.c', 'cli/exclusions.c',
  'cli/export.c', 'cli/export_events.c', 'cli/export_stacks.c', 'cli/list.c', 'cli/list_text.c',
  'cli/listing.c', 'cli/main.c', 'cli/maps.c', 'cli/offer_events.c', 'cli/offers.c',
  'cli/options.c', 'cli/order.c', 'cli/reading.c', 'cli/reading_pairs.c', 'cli/record.c',
  'cli/recover.c', 'cli/report.c', 'cli/results.c', 'cli/run.c', 'cli/saving.c', 'cli/sessions.c',
  'cli/stat.c', 'cli/summary.c', 'cli/terminal.c', 'cli/tracing.c', 'cli/trackers.c',
  'cli/triggers.c', 'cli/verbs.c', 'cli/view.c', 'cli/watch.c', 'cli/watching.c',
  include_directories: includes,
  link_with: core,
  install: true,
)
