//! The example's firmware under QEMU, with its link on QEMU's standard streams and its console in a file.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{ChildStdin, ChildStdout, Stdio};

use base64ct::{Base64, Encoding};

use crate::pages::Background;
use crate::support::Folder;

/// All that a sender writes to update a plugin.
pub fn transfer(id: u8, image: &[u8]) -> String {
    let data: String = image.chunks(96).map(|chunk| format!("data {}\n", Base64::encode_string(chunk))).collect();
    format!("begin {id}\n{data}end\n")
}

pub struct Device {
    qemu: Background,
    input: ChildStdin,
    replies: BufReader<ChildStdout>,
    console: PathBuf,
    senders: u32,
}

impl Device {
    pub fn boot(folder: &Folder) -> Device {
        let arguments = "400 qemu-system-arm -M mps2-an386 -display none -monitor none -nic none \
                         -kernel build/firmware.elf -serial file:console -serial stdio";
        let mut qemu = folder.command("timeout", arguments);
        let mut qemu = qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (input, replies) = (qemu.stdin.take().unwrap(), BufReader::new(qemu.stdout.take().unwrap()));
        let mut device = Device { qemu: Background(qemu), input, replies, console: folder.path("console"), senders: 0 };
        assert_eq!(device.reply(), "ok");
        device
    }

    fn reply(&mut self) -> String {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        assert_eq!(line.pop(), Some('\n'), "QEMU has ended after {:?}", std::fs::read_to_string(&self.console));
        line
    }

    /// Every line of the reply.
    pub fn ask(&mut self, line: &str) -> String {
        self.input.write_all(format!("{line}\n").as_bytes()).unwrap();
        let mut lines = vec![self.reply()];
        while lines.last().is_some_and(|last| last != "ok" && !last.starts_with("refused: ")) {
            lines.push(self.reply());
        }
        lines.join("\n")
    }

    /// The first refusal, or "ok".
    pub fn send(&mut self, id: u8, image: &[u8]) -> String {
        transfer(id, image).lines().map(|line| self.ask(line)).find(|reply| reply != "ok").unwrap_or("ok".into())
    }

    /// One sender writes this and is gone, without reading a last reply. Then another takes over.
    pub fn cut(&mut self, wire: &str) {
        let mut lines: Vec<_> = wire.split_inclusive('\n').collect();
        let last = lines.pop().unwrap_or("");
        lines.iter().for_each(|line| assert_eq!(self.ask(line.trim_end()), "ok"));
        self.senders += 1;
        let sync = format!("sync {}", self.senders);
        self.input.write_all(format!("{last}\x03{sync}\n").as_bytes()).unwrap();
        while self.reply() != sync {}
    }

    /// The number in each part of the status that has these words.
    pub fn status(&mut self, words: &str) -> Vec<i32> {
        let status = self.ask("status");
        let parts = status.split([':', ',', '\n']).filter(|part| part.contains(words));
        parts.map(|part| part.replace(words, "").trim().parse().unwrap()).collect()
    }

    /// Those of the plugins that are running.
    pub fn versions(&mut self) -> Vec<i32> {
        self.status("version")
    }

    pub fn free_heap(&mut self) -> i32 {
        self.status("bytes of heap free")[0]
    }

    /// Waits for the console to show this once more, and gives all that it has shown.
    pub fn logs(&mut self, text: &str) -> String {
        let before = self.qemu.awaits(&self.console, |_| true).matches(text).count();
        let console =
            self.qemu.awaits(&self.console, |all| all.matches(text).count() > before || all.contains("halted"));
        assert!(!console.contains("halted"), "{console}");
        console
    }
}
