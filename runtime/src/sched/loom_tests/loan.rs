//! The P's loan: one holder at a time, who sees all that the last one did.

use crate::sched::p::loan::Loan;
use crate::shim::model::{Plain, check, spawn};
use std::num::NonZeroUsize;
use std::sync::Arc;

const FIRST_M: NonZeroUsize = NonZeroUsize::new(1).unwrap();
const SECOND_M: NonZeroUsize = NonZeroUsize::new(2).unwrap();

#[test]
fn exactly_one_of_the_m_and_sysmon_wins() {
    check(5, || {
        let (loan, p) = Loan::new(Plain::default());
        let loan = Arc::new(loan);
        let sysmon = spawn(&loan, |loan| loan.take_from(loan.borrower()?).inspect(|p| p.add(1)));
        p.add(1);
        loan.lend(p, FIRST_M);
        let taken_back = loan.take_from(FIRST_M).inspect(|p| p.add(1));
        let retaken = sysmon.join().unwrap();
        assert_eq!(taken_back.xor(retaken).expect("one winner").get(), 2);
    });
}

#[test]
fn a_retake_between_two_returns_sees_the_work_of_the_first() {
    check(5, || {
        let (loan, p) = Loan::new(Plain::default());
        let loan = Arc::new(loan);
        loan.lend(p, FIRST_M);
        let sysmon = spawn(&loan, |loan| loan.take_from(FIRST_M).map(|p| (p.get(), p)));
        let mut returns = 0;
        while returns < 2
            && let Some(p) = loan.take_from(FIRST_M)
        {
            p.add(1);
            returns += 1;
            loan.lend(p, FIRST_M);
        }
        match sysmon.join().unwrap() {
            Some((seen, _p)) => assert!(seen == returns && loan.borrower().is_none()),
            None => assert_eq!(loan.take_from(FIRST_M).expect("still lent").get(), 2),
        }
    });
}

#[test]
fn an_m_that_lost_its_p_cannot_take_it_from_the_next() {
    check(5, || {
        let (loan, p) = Loan::new(Plain::default());
        let loan = Arc::new(loan);
        loan.lend(p, FIRST_M);
        let first_m = spawn(&loan, |loan| loan.take_from(FIRST_M));
        let was_retaken = loan.take_from(FIRST_M).map(|p| loan.lend(p, SECOND_M)).is_some();
        assert_eq!(first_m.join().unwrap().is_none(), was_retaken);
        assert_eq!(loan.take_from(SECOND_M).is_some(), was_retaken);
    });
}
