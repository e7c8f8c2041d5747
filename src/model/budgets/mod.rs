//! Budgets: everything that a job can run out of, in one form.

mod list;
mod loading;
mod nesting;
mod outlook;
mod plateaus;
mod readers;
mod risks;
mod tenants;
mod tracker;

pub use self::outlook::SavedTracker;
use crate::config::Config;
use crate::config::units::Threshold;
use crate::domain::budget::Budget;
use crate::domain::snapshot::Snapshot;

/// The budgets of successive snapshots, and what is remembered between them.
pub struct Budgets {
    eviction_threshold: Threshold,
    last_count: usize,
    pub outlook: outlook::Outlook,
    risks: risks::Risks,
}

impl Budgets {
    pub fn new(config: &Config) -> Self {
        Self {
            eviction_threshold: config.node.eviction_threshold,
            last_count: 0,
            outlook: outlook::Outlook::default(),
            risks: risks::Risks::default(),
        }
    }

    /// What is used of each budget, its limit and its users, with no forecast yet.
    pub fn list(&self, snapshot: &Snapshot) -> Vec<Budget> {
        list::all(snapshot, self.eviction_threshold, self.last_count)
    }

    /// Gives the snapshot's budgets their forecasts and risks, in the light of its news.
    pub fn judge(&mut self, snapshot: &mut Snapshot) {
        let mut budgets = std::mem::take(&mut snapshot.budgets);
        self.outlook.forecast(&mut budgets, snapshot);
        self.risks.flag(&mut budgets, snapshot);
        self.last_count = budgets.len();
        snapshot.budgets = budgets;
        snapshot.forecast_outcomes = self.outlook.outcomes;
    }
}
