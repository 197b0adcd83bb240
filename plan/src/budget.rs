//! Limits the work that goes into a result which can also be had in some slower way.
//!
//! Work is counted, never timed, so a launch gets the same result on every machine. Its unit is
//! about a nanosecond.

#[derive(Debug)]
pub(crate) struct TooCostly;

pub(crate) struct Budget {
    left: u64,
    /// What the result has turned out to be worth, which has been added to that.
    worth: u64,
    /// How many parts one question may be cut into, before a rough answer has to do.
    patience: u64,
    has_lost_patience: bool,
}

impl Budget {
    pub(crate) fn new(left: u64) -> Self {
        Self {
            left,
            worth: 0,
            patience: u64::MAX,
            has_lost_patience: false,
        }
    }

    pub(crate) fn left(&self) -> u64 {
        self.left
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.left == 0
    }

    pub(crate) fn worth(&self) -> u64 {
        self.worth
    }

    pub(crate) fn raise_worth(&mut self, worth: u64) {
        if worth > self.worth && !self.is_spent() {
            self.left = self.left.saturating_add(worth - self.worth);
            self.worth = worth;
        }
    }

    /// For work that has to be finished in any case.
    pub(crate) fn note(&mut self, work: u64) {
        self.left = self.left.saturating_sub(work);
    }

    pub(crate) fn spend(&mut self, work: u64) -> Result<(), TooCostly> {
        self.note(work);
        if self.is_spent() {
            return Err(TooCostly);
        }
        Ok(())
    }

    pub(crate) fn set_patience(&mut self, parts: u64) {
        self.patience = parts;
        self.has_lost_patience = false;
    }

    pub(crate) fn wait_for(&mut self, parts: u64) -> Result<(), TooCostly> {
        if parts > self.patience {
            self.has_lost_patience = true;
            return Err(TooCostly);
        }
        Ok(())
    }

    /// Otherwise more patience would give the same answers.
    pub(crate) fn has_lost_patience(&self) -> bool {
        self.has_lost_patience
    }
}
