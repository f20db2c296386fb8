//! Programs that must not compile. Each has a twin that does, and differs from it in one expression.
//!
//! Stable rustdoc ignores the error codes: `RUSTC_BOOTSTRAP=1 cargo test --doc compile_fail` checks them too.

macro_rules! rejected {
    ($($name:ident, $code:literal: { $($before:tt)* } $wrong:expr, but $right:expr;)*) => {$(
        #[doc = rejected!(@block concat!("compile_fail,", $code), { $($before)* $wrong; })]
        #[doc = rejected!(@block "no_run", { $($before)* $right; })]
        mod $name {}
    )*};
    (@block $tags:expr, $body:tt) => {
        concat!(
            "```", $tags, "\nuse gopark::{sync::*, *};\nuse std::{cell::Cell, rc::Rc, sync::Arc};\n",
            stringify!($body), "\n```"
        )
    };
}

rejected! {
    a_channel_takes_only_send_values_to_another_goroutine, "E0277":
        { let (rc, cell) = (Chan::<Rc<u8>>::new(0), Chan::<Cell<u8>>::new(0)); }
        go(move || rc.close()), but go(move || cell.close());
    an_rw_lock_shares_only_sync_values, "E0277":
        { let (rw_lock, mutex) = (RwLock::new(Cell::new(0)), Mutex::new(Cell::new(0))); }
        scope(|s| drop(s.go(|| rw_lock.read().get()))), but scope(|s| drop(s.go(|| mutex.lock().get())));
    a_guard_shares_only_sync_values, "E0277":
        { let mutex = Mutex::new(Cell::new(0)); let guard = mutex.lock(); }
        scope(|s| drop(s.go(|| guard.get()))), but scope(|s| drop(s.go(move || guard.get())));
    a_guard_does_not_outlive_its_mutex, "E0505":
        { let mutex = Mutex::new(0); let guard = mutex.lock(); }
        (drop(mutex), drop(guard)), but (drop(guard), drop(mutex));
    a_channel_cannot_be_made_to_take_shorter_borrows, "E0597":
        { fn put<'a>(chan: Sender<&'a u8>, value: &'a u8) {} let (chan, local) = (Chan::<&'static u8>::new(1), 0); }
        put(chan.sender(), &local), but put(chan.sender(), &0);
    a_scoped_goroutine_does_not_borrow_from_inside_the_scope, "E0373": {}
        scope(|s| { let n = 0; s.go(|| n + 1); }), but scope(|s| { let n = 0; s.go(move || n + 1); });
    scoped_goroutines_do_not_share_a_mutable_borrow, "E0499":
        { let (mut a, mut b) = (0, 0); }
        scope(|s| { s.go(|| a += 1); s.go(|| a += 1); }), but scope(|s| { s.go(|| a += 1); s.go(|| b += 1); });
    a_scoped_handle_does_not_leave_its_scope, "E0521":
        { let mut kept = None; }
        scope(|s| kept = Some(s.go(|| 0))), but scope(|s| kept = Some(s.go(|| 0).join()));
    a_wait_groups_goroutine_does_not_borrow, "E0373":
        { let n = 0; }
        WaitGroup::new().go(|| assert!(n == 0)), but WaitGroup::new().go(move || assert!(n == 0));
    a_goroutine_local_is_borrowed_only_inside_with, "E0521":
        { goroutine_local!(static N: u8 = 0); let mut kept = None; }
        N.with(|n| kept = Some(n)), but N.with(|n| kept = Some(*n));
    select_does_not_receive_from_a_sender, "E0277":
        { let chan = Chan::<u8>::new(0); }
        select! { recv(chan.sender()) => {} }, but select! { recv(chan.receiver()) => {} };
    select_does_not_send_on_a_receiver, "E0277":
        { let chan = Chan::new(0); }
        select! { send(chan.receiver(), 1) => {} }, but select! { send(chan.sender(), 1) => {} };
    a_send_arm_moves_its_value_even_if_it_loses, "E0382":
        { let (chan, value) = (Chan::new(0), String::new()); }
        select! { send(chan, value) => {} default => drop(value) },
        but select! { send(chan, value.clone()) => {} default => drop(value) };
    an_offer_takes_an_option, "E0277":
        { let (chan, mut plain, mut wrapped) = (Chan::<u8>::new(0), 1_u8, Some(1)); }
        select! { offer(chan, plain) => {} }, but select! { offer(chan, wrapped) => {} };
    an_arms_pattern_covers_a_closed_channel, "E0004":
        { let chan = Chan::<u8>::new(0); }
        select! { recv(chan) -> Some(n) => {} }, but select! { recv(chan) -> n => {} };
}
