//! A program whose functions fail in each way. It says that it is ready, and waits for the end of its input.

use std::ffi::{c_char, c_void};
use std::hint::black_box;
use std::io::Read;

unsafe extern "C" {
    fn __assert_fail(text: *const c_char, file: *const c_char, line: u32, function: *const c_char) -> !;
    fn abort() -> !;
    fn calloc(count: usize, size: usize) -> *mut i64;
    fn mkdir(path: *const c_char, mode: u32) -> i32;
    fn time(into: *mut c_void) -> i64;
    fn write(file: i32, bytes: *const c_char, size: usize) -> isize;
}

#[unsafe(no_mangle)]
static mut COUNTER: i32 = 5;
#[unsafe(no_mangle)]
static mut BUFFER: i64 = 0;
static LOCK: std::sync::Mutex<i32> = std::sync::Mutex::new(1);

macro_rules! functions {
    ($(fn $name:ident($($param:ident: $ty:ty),*) -> $result:ty $body:block)*) => {
        $(#[unsafe(no_mangle)] unsafe extern "C" fn $name($($param: $ty),*) -> $result { $body })*
        fn keep() { $(black_box($name as *const ());)* }
    };
}

functions! {
    fn bump(by: i32) -> i32 { COUNTER += by; COUNTER }
    fn squares(count: i64) -> *mut i64 {
        let all = calloc(count as usize, 8);
        (0..count.min(100)).for_each(|n| *all.add(n as usize) = n * n);
        all
    }
    fn store(at: *mut i64, value: i64) -> *mut i64 { *at = value; at }
    fn load(at: i64) -> i64 { *(at as *const i64) }
    fn spin() -> i32 { loop {} }
    fn deep(depth: i64) -> i64 { deep(depth + 1) + 1 }
    fn divide(by: i32) -> i32 { std::arch::asm!("div {0:e}", in(reg) by, inout("eax") 1 => _, inout("edx") 0 => _); 0 }
    fn scribble() -> i32 { *black_box(c"constant".as_ptr().cast_mut()) = 0; 0 }
    fn check() -> i32 { __assert_fail(c"size > 0".as_ptr(), c"queue.cpp".as_ptr(), 12, c"check".as_ptr()) }
    fn quit() -> i32 { abort() }
    fn wait_for_lock() -> i32 { *LOCK.lock().unwrap() }
    fn make_folder() -> i32 { mkdir(c"made".as_ptr(), 0o700) }
    fn complain() -> i64 { write(2, c"oh no\n".as_ptr(), 6) as i64 }
    fn now() -> i64 { time(std::ptr::null_mut()) }
}

fn main() {
    keep();
    black_box(&raw const BUFFER);
    let _held = LOCK.lock();
    println!("ready");
    let _ = std::io::stdin().read_to_end(&mut Vec::new());
    println!("{}", unsafe { COUNTER });
}
