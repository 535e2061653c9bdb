//! Sends messages over TCP, IPv4 and Ethernet, with every checksum, to another socket of the same interface.
#![no_std]

use guest_support::{draw, fill_text};
use smoltcp::iface::{Config, Interface, SocketSet, SocketStorage};
use smoltcp::phy::{Device, DeviceCapabilities, RxToken, TxToken};
use smoltcp::socket::tcp::{Socket, SocketBuffer};
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetAddress, IpAddress, IpCidr};

const ADDRESS: IpAddress = IpAddress::v4(127, 0, 0, 1);
const PORT: u16 = 1883;
const FRAME_BYTES: usize = 590;
const FRAMES: usize = 4;

/// A device that receives what it sends. The crate's own needs a heap, and skips the checksums.
struct Wire {
    received: [u8; FRAME_BYTES],
    queue: Queue,
}

struct Queue {
    frames: [([u8; FRAME_BYTES], usize); FRAMES],
    first: usize,
    count: usize,
}

struct Frame<'a>(&'a [u8]);

impl RxToken for Frame<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl TxToken for &mut Queue {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, write: F) -> R {
        let (frame, stored_length) = &mut self.frames[(self.first + self.count) % FRAMES];
        *stored_length = length;
        self.count += 1;
        write(&mut frame[..length])
    }
}

impl Device for Wire {
    type RxToken<'a> = Frame<'a>;
    type TxToken<'a> = &'a mut Queue;

    fn receive(&mut self, _: Instant) -> Option<(Frame<'_>, &mut Queue)> {
        self.queue.count = self.queue.count.checked_sub(1)?;
        let (frame, length) = &self.queue.frames[self.queue.first];
        let received = &mut self.received[..*length];
        received.copy_from_slice(&frame[..*length]);
        self.queue.first = (self.queue.first + 1) % FRAMES;
        Some((Frame(received), &mut self.queue))
    }

    fn transmit(&mut self, _: Instant) -> Option<&mut Queue> {
        (self.queue.count < FRAMES).then_some(&mut self.queue)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = FRAME_BYTES;
        capabilities
    }
}

fn socket([received, sent]: &mut [[u8; 1024]; 2]) -> Socket<'_> {
    Socket::new(SocketBuffer::new(&mut received[..]), SocketBuffer::new(&mut sent[..]))
}

fn exchange(mut seed: u32) -> Option<u32> {
    let queue = Queue { frames: [([0; FRAME_BYTES], 0); FRAMES], first: 0, count: 0 };
    let mut wire = Wire { received: [0; FRAME_BYTES], queue };
    let config = Config::new(EthernetAddress([2, 0, 0, 0, 0, 1]).into());
    let mut interface = Interface::new(config, &mut wire, Instant::ZERO);
    interface.update_ip_addrs(|addresses| addresses.extend([IpCidr::new(ADDRESS, 8)]));
    let (mut buffers, mut storage) = ([[[0; 1024]; 2]; 2], [SocketStorage::EMPTY; 2]);
    let mut sockets = SocketSet::new(&mut storage[..]);
    let [server, client] = buffers.each_mut().map(|buffers| sockets.add(socket(buffers)));
    sockets.get_mut::<Socket>(server).listen(PORT).ok()?;
    sockets.get_mut::<Socket>(client).connect(interface.context(), (ADDRESS, PORT), 50000).ok()?;

    let (mut text, mut inbox, mut hash) = ([0; 256], [0; 512], 0u32);
    fill_text(&mut text, seed);
    for tick in 0..300 {
        interface.poll(Instant::from_millis(20 * tick), &mut wire, &mut sockets);
        let client = sockets.get_mut::<Socket>(client);
        if client.can_send() {
            client.send_slice(&text[draw(&mut seed) as usize % text.len()..]).ok()?;
        }
        if let Ok(length @ 1..) = sockets.get_mut::<Socket>(server).recv_slice(&mut inbox) {
            hash = hash.wrapping_mul(31).wrapping_add(length as u32 + u32::from(inbox[0]));
        }
    }
    Some(hash)
}

#[unsafe(no_mangle)]
pub extern "C" fn run(seed: u32) -> u32 {
    exchange(seed).unwrap_or(0)
}
