//! A system call that waits until it has moved all its bytes, and what is left of it after a part.

use std::fs;
use std::os::unix::fs::FileTypeExt;

use nix::libc;
use nix::unistd::Pid;
use offsight_host::live::ProcessMemory;
use offsight_machine::native::UserRegisters;

/// Which arguments of these calls the buffers and their number are.
const BUFFERS: usize = 1;
const COUNT: usize = 2;
/// The kernel's `UIO_MAXIOV`.
const MAX_BUFFERS: u64 = 1024;
/// The kernel's `MAX_RW_COUNT`, past which a call is short whatever happens.
const MAX_BYTES: u64 = 0x7fff_f000;

/// How a call names its buffers.
#[derive(Clone, Copy)]
enum Form {
    Address,
    Vector,
    Message,
}

pub struct Transfer {
    form: Form,
    /// Each with its address and length.
    buffers: Vec<[u64; 2]>,
}

/// A write to a file ends early only for reasons of its own.
fn is_stream(path: &str) -> bool {
    let kind = fs::metadata(path).map(|file| file.file_type());
    kind.is_ok_and(|kind| kind.is_fifo() || kind.is_socket() || kind.is_char_device())
}

/// Another read of any other socket would take the next datagram.
fn is_stream_socket(path: &str) -> bool {
    let mut name = [0; 32];
    rustix::fs::getxattr(path, "system.sockprotoname", &mut name).is_ok()
        && [&b"TCP"[..], b"UNIX-STREAM"].iter().any(|start| name.starts_with(start))
}

fn vector(memory: &ProcessMemory, address: u64, count: u64) -> Option<Vec<[u64; 2]>> {
    let word = |index: u64| memory.word(address.wrapping_add(8 * index));
    (0..count.min(MAX_BUFFERS)).map(|index| Some([word(2 * index)?, word(2 * index + 1)?])).collect()
}

impl Transfer {
    /// The call that a thread has just left, if it has moved only a part.
    pub fn unfinished(thread: Pid, mut registers: UserRegisters, memory: &ProcessMemory) -> Option<Transfer> {
        let (call, moved @ 1..) = registers.system_call()? else { return None };
        let [descriptor, buffers, count, fourth] = [0, 1, 2, 3].map(|index| *registers.system_call_argument(index));
        let (form, receiving_flags) = match call {
            libc::SYS_write | libc::SYS_sendto => (Form::Address, None),
            libc::SYS_writev => (Form::Vector, None),
            libc::SYS_sendmsg => (Form::Message, None),
            libc::SYS_recvfrom => (Form::Address, Some(fourth)),
            libc::SYS_recvmsg => (Form::Message, Some(count)),
            _ => return None,
        };
        // A `msghdr` has a name and its length, the buffers and their number, and then control data.
        let member = |index: u64| memory.word(buffers.wrapping_add(8 * index));
        let transfer = Transfer {
            form,
            buffers: match form {
                Form::Address => vec![[buffers, count]],
                Form::Vector => vector(memory, buffers, count)?,
                Form::Message => vector(memory, member(2)?, member(3)?)?,
            },
        };
        transfer.next(moved.cast_unsigned())?;
        let path = format!("/proc/{thread}/fd/{}", descriptor as i32);
        let goes_on = match receiving_flags.map(|flags| flags as i32) {
            None => is_stream(&path),
            // A read that takes control data ends early by design, where that arrives.
            Some(_) if matches!(form, Form::Message) && member(4)? != 0 => false,
            Some(flags) => flags & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL && is_stream_socket(&path),
        };
        goes_on.then_some(transfer)
    }

    /// The address and length of what is left of the first buffer that is not done.
    fn next(&self, moved: u64) -> Option<[u64; 2]> {
        let (allowed, mut skipped) = (MAX_BYTES.checked_sub(moved).filter(|left| *left > 0)?, moved);
        for [address, length] in &self.buffers {
            if skipped < *length {
                return Some([address.wrapping_add(skipped), (length - skipped).min(allowed)]);
            }
            skipped -= length;
        }
        None
    }

    pub fn is_done(&self, moved: u64) -> bool {
        self.next(moved).is_none()
    }

    /// Points the call at its next buffer. What it needs in memory goes below the thread's stack.
    pub fn aim(&self, registers: &mut UserRegisters, moved: u64, memory: &ProcessMemory) -> Option<()> {
        let [address, length] = self.next(moved)?;
        if let Form::Address = self.form {
            *registers.system_call_argument(BUFFERS) = address;
            *registers.system_call_argument(COUNT) = length;
            return Some(());
        }
        // An `iovec`, and a `msghdr` of it. The name and the control data went with the first part.
        let room = registers.free_stack().wrapping_sub(9 * 8);
        memory.write(room, [address, length, 0, 0, room, 1, 0, 0, 0].map(u64::to_ne_bytes).as_flattened()).ok()?;
        if let Form::Vector = self.form {
            *registers.system_call_argument(BUFFERS) = room;
            *registers.system_call_argument(COUNT) = 1;
        } else {
            *registers.system_call_argument(BUFFERS) = room + 16;
        }
        Some(())
    }
}
