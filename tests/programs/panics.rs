// Panics through frames that have destructors, in threads and at last in main.
use std::collections::BTreeMap;
use std::{panic, thread};

struct Guard(u32);

impl Drop for Guard {
    fn drop(&mut self) {
        println!("dropped {}", self.0);
    }
}

#[inline(never)]
fn descend(depth: u32, fails: bool) -> u32 {
    let _guard = Guard(depth);
    match depth {
        0 if fails => panic!("at the bottom"),
        0 => 0,
        _ => descend(depth - 1, fails) + depth,
    }
}

fn main() {
    let mut words = BTreeMap::new();
    for n in 0..2000u32 {
        *words.entry(format!("{:.2e}", f64::from(n * n % 97))).or_insert(0) += 1;
    }
    println!("{:?}", words);
    for n in 0..6 {
        println!("{:?}", panic::catch_unwind(|| descend(n, n % 2 == 1)).ok());
        println!("{:?}", thread::spawn(move || descend(n, n % 3 == 0)).join().ok());
    }
    descend(2, true);
}
