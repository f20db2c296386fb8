//! The syntax of `select!`.

/// Waits for the first of several channel operations, and runs that arm. Parks, unless it has a `default`.
///
/// | Arm | Its pattern binds |
/// |---|---|
/// | `recv(channel) -> pattern => body` | `Option<T>`: `None` if the channel is closed and drained |
/// | `send(channel, value) -> pattern => body` | `Result<(), SendError<T>>`. A losing arm drops its value. |
/// | `offer(channel, variable) -> pattern => body` | The same. It sends out of an `Option<T>` variable, and only if it wins. |
/// | `default => body` | Nothing. It runs if no other arm is ready. |
///
/// Exactly one arm happens, picked evenly among those that are ready. A select can meet another on a channel of
/// capacity 0, and never meets itself. `-> pattern` may be left out, and must not be able to fail. Only a body that is
/// a plain block can do without a comma after it: an `if` or a `match` needs one.
///
/// A channel is a [`Chan`](crate::Chan), one of its views, a reference to one, or an `Option` of those.
/// `None` is Go's nil channel, and is never ready; nor is an `offer` of `None`. Operands are evaluated
/// once, in order, and their borrows end before a body runs. Bodies expand in place, so `return`, `?`
/// and `continue` work, and `break` leaves the enclosing *loop*, where Go's leaves the select.
///
/// It allocates nothing, and takes some 50 arms under the compiler's default recursion limit.
/// [`Select`](crate::chan::Select) takes any number, chosen at run time.
///
/// ```
/// use gopark::{Chan, select, time};
/// use std::time::Duration;
///
/// let (jobs, results) = (Chan::<u32>::new(1), Chan::new(1));
/// let outcome = select! {
///     recv(jobs) -> job => format!("got {job:?}"),
///     send(results, 7) -> sent => format!("sent: {}", sent.is_ok()),
///     recv(time::after(Duration::from_secs(60))) => "too slow".to_owned(),
/// };
/// assert_eq!(outcome, "sent: true");
/// ```
///
/// With `offer`, one value can go to whichever channel takes it, and is still there if none does:
///
/// ```
/// use gopark::{Chan, select};
///
/// let (fast, slow) = (Chan::new(0), Chan::new(0));
/// let mut job = Some(String::from("resize"));
/// select! {
///     offer(fast, job) => {}
///     offer(slow, job) => {}
///     default => assert_eq!(job.as_deref(), Some("resize")),
/// }
/// ```
#[macro_export]
macro_rules! select {
    ($($arms:tt)*) => {
        $crate::__select!(@parse [] [] [] $($arms)*)
    };
}

/// `@parse` carries the earlier arms, the arm just read, and the default's body. It takes one step per
/// arm, since steps count towards the compiler's recursion limit.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    (@parse $arms:tt [[[default] [] $body:tt]] [] $($rest:tt)*) => {
        $crate::__select!(@parse $arms [] $body $($rest)*)
    };
    (@parse $arms:tt [[[default] [] $body:tt]] $($rest:tt)*) => {
        ::core::compile_error!("`select!` has more than one `default` arm")
    };
    (@parse [$($arms:tt)*] [$($last:tt)?] $default:tt) => {
        $crate::__select!(@run $default $($arms)* $($last)?)
    };
    (@parse [$($arms:tt)*] [$($last:tt)?] $default:tt
        $kind:ident $(($($operands:tt)*))? $(-> $pattern:pat)? => $body:expr $(, $($rest:tt)*)?
    ) => {
        $crate::__select!(
            @parse [$($arms)* $($last)?] [[[$kind $(($($operands)*))?] [$($pattern)?] [$body]]] $default $($($rest)*)?
        )
    };
    (@parse [$($arms:tt)*] [$($last:tt)?] $default:tt
        $kind:ident $(($($operands:tt)*))? $(-> $pattern:pat)? => $body:block $($rest:tt)*
    ) => {
        $crate::__select!(
            @parse [$($arms)* $($last)?] [[[$kind $(($($operands)*))?] [$($pattern)?] [$body]]] $default $($rest)*
        )
    };
    (@parse $arms:tt $last:tt $default:tt $first:tt $($second:tt $($rest:tt)*)?) => {
        ::core::compile_error!(::core::concat!(
            "`select!` cannot read the arm that starts with `", ::core::stringify!($first $($second)?), "`: ",
            "expected `recv(channel) -> pattern => body`, `send(channel, value) -> pattern => body`, ",
            "`offer(channel, variable) -> pattern => body` or `default => body`, ",
            "with a comma after any body that is not a plain block"
        ))
    };

    (@run $default:tt $([$operation:tt $pattern:tt $body:tt])*) => {{
        // A `match` keeps the operands' temporaries alive, and the `let` ends them before a body runs.
        let winner = match $crate::__select!(@nest $($crate::__select!(@operand $operation $pattern),)*) {
            _operands => {
                $($crate::__select!(@share $operation);)*
                let mut arms = $crate::__select!(@arms _operands $default $($operation)*);
                $crate::__private::run::<{ 0 $(+ $crate::__select!(@one $operation))* }, _>(&mut arms)
            }
        };
        $crate::__select!(@bodies winner $default $($pattern $body)*)
    }};

    (@one $operation:tt) => { 1 };

    (@nest) => { () };
    (@nest $first:expr, $($rest:expr,)*) => { ($first, $crate::__select!(@nest $($rest,)*)) };

    (@operand [recv($channel:expr $(,)?)] $pattern:tt) => {
        $crate::__private::recv_arm($crate::__private::receiving(&$channel))
    };
    (@operand [send($channel:expr, $value:expr $(,)?)] $pattern:tt) => {
        $crate::__private::send_arm($crate::__private::sending(&$channel), $value)
    };
    (@operand [offer($channel:expr, $variable:ident $(,)?)] $pattern:tt) => { $crate::__private::sending(&$channel) };
    (@operand [default $($operands:tt)?] $pattern:tt) => {
        ::core::compile_error!(
            "`default` takes no operand and no pattern: write `default => body`, \
             or `recv(time::after(limit)) => body` for a time limit"
        )
    };
    (@operand [$($operation:tt)*] $pattern:tt) => {
        ::core::compile_error!(::core::concat!(
            "`select!` has no operation `", ::core::stringify!($($operation)*), "`: ",
            "expected `recv(channel)`, `send(channel, value)`, `offer(channel, variable)` or `default`"
        ))
    };

    (@share [offer($channel:expr, $variable:ident $(,)?)]) => {
        #[allow(unused_mut)]
        let mut $variable = $crate::__private::Offerable::share(&mut $variable);
    };
    (@share $operation:tt) => {};

    (@arms $operands:ident []) => { $crate::__private::OrWait };
    (@arms $operands:ident [$default:expr]) => { $crate::__private::OrDefault };
    (@arms $operands:ident $default:tt [offer($channel:expr, $variable:ident $(,)?)] $($rest:tt)*) => {{
        let (core, _later) = $operands;
        ($crate::__private::offer_arm(core, $variable), $crate::__select!(@arms _later $default $($rest)*))
    }};
    (@arms $operands:ident $default:tt $operation:tt $($rest:tt)*) => {{
        let (arm, _later) = $operands;
        (arm, $crate::__select!(@arms _later $default $($rest)*))
    }};

    (@bodies $winner:ident []) => { match $winner {} };
    (@bodies $winner:ident [$default:expr]) => { match $winner { () => $default } };
    (@bodies $winner:ident $default:tt [$($pattern:pat)?] [$body:expr] $($rest:tt)*) => {
        match $winner {
            // A `match` of its own, so that a refutable pattern's error names `None` and not `Winner`.
            $crate::__private::Winner::This(output) => match output {
                $crate::__select!(@pattern $($pattern)?) => $body,
            },
            $crate::__private::Winner::Later(later) => $crate::__select!(@bodies later $default $($rest)*),
        }
    };

    (@pattern) => { _ };
    (@pattern $pattern:pat) => { $pattern };
}
