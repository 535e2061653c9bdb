//! The same tests of suspended calls, for any bindings to `awaited.wat`: to an object, or to images.

/// Defines `Host`, and `test`, which takes an instance that has no limit on its turns.
macro_rules! awaited_tests {
    ($bindings:ident) => {
        use crate::executor::{abandon, finish, pause, poll_once};
        use $bindings::{Caller, Errno, Imports, Instance, Trap};

        #[derive(Default)]
        pub struct Host {
            /// The futures of `double` that exist.
            pub alive: u32,
            /// How many bytes have been written, and a hash of them.
            written: (usize, u32),
            drawn: u8,
            slept: u64,
        }

        struct Alive<'a>(&'a mut u32);

        impl Drop for Alive<'_> {
            fn drop(&mut self) {
                *self.0 -= 1;
            }
        }

        fn hash(hash: u32, byte: &u8) -> u32 {
            hash.wrapping_mul(31).wrapping_add(u32::from(*byte))
        }

        impl Imports for Host {
            async fn import_host_double(&mut self, _: &mut Caller<'_>, waits: i32, n: i64) -> Result<(i64, f32), Trap> {
                self.alive += 1;
                let _alive = Alive(&mut self.alive);
                pause(waits).await;
                Ok((n.wrapping_mul(2), 0.5))
            }

            async fn import_host_shout(&mut self, caller: &mut Caller<'_>, at: i32, length: i32) -> Result<(), Trap> {
                for byte in caller.memory_mut(at, length)? {
                    pause(1).await;
                    byte.make_ascii_uppercase();
                }
                Ok(())
            }

            async fn import_host_fail(&mut self, _: &mut Caller<'_>, how: i32) -> Result<(), Trap> {
                pause(how % 2).await;
                Err([Trap::Host(7), Trap::Suspended, Trap::OutOfFuel][how as usize / 2])
            }

            async fn import_host_refuel(&mut self, caller: &mut Caller<'_>) -> Result<(), Trap> {
                caller.set_fuel(1000);
                Ok(())
            }

            /// Stream 2 is full after 5000 bytes.
            async fn wasi_write(&mut self, fd: i32, bytes: &[u8]) -> Result<usize, Errno> {
                pause(1).await;
                let count = if fd == 1 { bytes.len() } else { bytes.len().min(5000 - self.written.0) };
                self.written = (self.written.0 + count, bytes[..count].iter().fold(self.written.1, hash));
                if count == 0 { Err(Errno::NOSPC) } else { Ok(count) }
            }

            async fn wasi_read(&mut self, _: i32, bytes: &mut [u8]) -> Result<usize, Errno> {
                for (to, from) in bytes.iter_mut().zip(b"input") {
                    *to = *from;
                    pause(1).await;
                }
                Ok(5)
            }

            async fn wasi_random(&mut self, bytes: &mut [u8]) -> Result<(), Errno> {
                pause(1).await;
                if bytes.len() == 1 && self.drawn == 0 {
                    return Err(Errno(4096));
                }
                for byte in bytes {
                    self.drawn = self.drawn % 251 + 1;
                    *byte = self.drawn;
                }
                Ok(())
            }

            async fn wasi_sleep(&mut self, nanoseconds: u64) -> Result<(), Errno> {
                pause(3).await;
                self.slept += nanoseconds;
                Ok(())
            }

            fn wasi_clock(&mut self, _: i32) -> Result<u64, Errno> {
                Ok(self.slept)
            }
        }

        pub fn test(app: &mut Instance<'_, Host>) {
            assert_eq!(app.global_started(), 42);
            app.set_fuel(u64::MAX);
            imports(app);
            cancellation(app);
            hooks(app).unwrap();
        }

        fn imports(app: &mut Instance<'_, Host>) {
            assert_eq!(finish(app.call_chain(40, 0)), (Ok(((1 << 40) - 1, 0.5)), 0));
            assert_eq!(finish(app.call_chain(40, 3)), (Ok(((1 << 40) - 1, 0.5)), 120));
            assert_eq!(finish(app.call_shout(16)), (Ok(b'H'.into()), 5));
            assert_eq!(app.memory(16, 5), Ok(&b"HELLO"[..]));
            assert_eq!(finish(app.call_shout(65534)), (Err(Trap::MemoryOutOfBounds), 0));
            // An import cannot pass its own code off as a suspension.
            for how in 0..6 {
                let trap = [Trap::Host(7), Trap::CannotSuspend, Trap::OutOfFuel][how as usize / 2];
                assert_eq!(finish(app.call_fail(how)), (Err(trap), how as u32 % 2));
            }
        }

        fn cancellation(app: &mut Instance<'_, Host>) {
            drop(app.call_fail(0));
            assert!(poll_once(core::pin::pin!(app.call_chain(5, 1))).is_pending());
            assert_eq!((app.host.alive, finish(app.call_chain(2, 1))), (0, (Ok((3, 0.5)), 2)));
            abandon(app.call_chain(5, 1));
            assert_eq!((app.host.alive, finish(app.call_chain(3, 1))), (1, (Ok((7, 0.5)), 3)));
            app.host.alive = 0;
        }

        fn hooks(app: &mut Instance<'_, Host>) -> Result<(), Trap> {
            let list = |words: [u32; 4]| words.map(u32::to_le_bytes);
            assert_eq!(finish(app.call_random(1000, 1)), (Ok(29), 1), "an errno cannot suspend the call");
            assert_eq!(finish(app.call_random(1000, 9000)).0, Ok(0));
            let drawn = (0..9000).map(|at| (at % 251 + 1) as u8);
            assert!(app.memory(1000, 9001)?.iter().copied().eq(drawn.clone().chain([0])));
            let expected = |count| (count, drawn.clone().take(count).fold(0, |sum, byte| hash(sum, &byte)));

            app.write(32, list([1000, 9000, 0, 0]).as_flattened())?;
            // A write that is cancelled half way must not shift the next.
            {
                let mut write = core::pin::pin!(app.call_write(1));
                assert!(poll_once(write.as_mut()).is_pending() && poll_once(write).is_pending());
            }
            app.host.written = (0, 0);
            assert_eq!((finish(app.call_write(1)).0, app.host.written), (Ok((0, 9000)), expected(9000)));
            app.host.written = (0, 0);
            assert_eq!((finish(app.call_write(2)).0, app.host.written), (Ok((0, 5000)), expected(5000)));
            assert_eq!(finish(app.call_write(2)).0?.0, 51);

            assert_eq!((finish(app.call_read(1)), app.memory(1000, 6)?), ((Ok((0, 5)), 5), &b"input\x06"[..]));
            // Short buffers are read through the native stack, which has moved by the time that the hook is done.
            app.write(32, list([100, 2, 104, 10]).as_flattened())?;
            assert_eq!((finish(app.call_read(2)), app.memory(100, 8)?), ((Ok((0, 5)), 5), &b"in\0\0put\0"[..]));

            app.write(424, &(5u64 << 32).to_le_bytes())?;
            assert_eq!((finish(app.call_poll(400, 500, 1, 600)), app.host.slept), ((Ok(0), 3), 5 << 32));
            assert_eq!((finish(app.call_time(1, 0, 200)), app.memory(204, 1)?), ((Ok(0), 0), &[5][..]));
            Ok(())
        }

        /// Takes a new instance that yields every 100 units.
        pub fn test_turns(app: &mut Instance<'_, Host>, stop: impl Fn()) {
            app.set_fuel(10_000);
            let (result, turns) = finish(app.call_count(5000));
            assert!(result.is_ok() && (49..=51).contains(&turns) && (4998..=5000).contains(&app.fuel()), "{turns}");
            let (result, turns) = finish(app.call_count(6000));
            assert!(result == Err(Trap::OutOfFuel) && (49..=51).contains(&turns) && app.fuel() == 0, "{turns}");
            app.add_fuel(u64::MAX);
            app.add_fuel(1);
            assert_eq!(app.fuel(), u64::MAX);

            // Neither short calls nor refuelling keep the executor waiting.
            let turns: u32 = (0..100).map(|_| finish(app.call_count(10)).1).sum();
            assert!((10..=12).contains(&turns), "{turns}");
            let (result, turns) = finish(app.call_greedy(2000));
            assert!(result.is_ok() && (19..=41).contains(&turns), "{turns}");

            for waits in [0, 1000] {
                app.set_fuel(u64::MAX);
                let mut call = core::pin::pin!(app.call_chain(-1, waits));
                assert!(poll_once(call.as_mut()).is_pending() && poll_once(call.as_mut()).is_pending());
                stop();
                assert_eq!(finish(call), (Err(Trap::Stopped), 0));
            }
            assert_eq!((app.host.alive, finish(app.call_count(1)).0), (0, Err(Trap::Stopped)));
            app.set_fuel(1000);
            abandon(app.call_count(500));
            assert!(app.fuel() >= 900);
            assert_eq!(finish(app.call_chain(2, 0)).0, Ok((3, 0.5)));
        }
    };
}
