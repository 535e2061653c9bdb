//! Suspended calls of a module that is linked in.

include!(concat!(env!("OUT_DIR"), "/awaited.rs"));

awaited_tests!(awaited);

pub fn run() {
    static STORAGE: awaited::Storage = awaited::Storage::new();
    // A start function that is cancelled frees the storage.
    assert!(poll_once(core::pin::pin!(Instance::new(&STORAGE, Host::default()))).is_pending());
    let (app, waits) = finish(Instance::new(&STORAGE, Host::default()));
    let mut app = app.unwrap();
    assert!(waits == 1 && (740..750).contains(&app.fuel()));
    test(&mut app);

    STORAGE.yield_every(100);
    let (app, waits) = finish(app.restart());
    let mut app = app.unwrap();
    assert!(waits == 3 && (740..750).contains(&app.fuel()));
    test_turns(&mut app, || STORAGE.stop());
    STORAGE.yield_every(0);
    app.add_fuel(5000);
    assert_eq!(finish(app.call_count(5000)), (Ok(()), 0));
}
