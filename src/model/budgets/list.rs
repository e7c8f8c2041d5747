//! Lists a snapshot's budgets, as the table of resources says, and the containers that use each.

use super::readers;
use crate::config::units::Threshold;
use crate::domain::budget::{Budget, Subject, Users};
use crate::domain::resource::{Holder, Resource};
use crate::domain::snapshot::Snapshot;

/// `expected` is about how many there will be. Budgets are large, and a list that outgrows its room doubles it.
pub fn all(snapshot: &Snapshot, eviction_threshold: Threshold, expected: usize) -> Vec<Budget> {
    let (of_pods, of_mounts, of_gpus) = users_of_shared(snapshot);
    let mut budgets = Vec::with_capacity(expected + expected / 16);
    let mut add = |holder: Holder, subjects: &mut dyn Iterator<Item = (Subject, Users)>| {
        let resources: Vec<_> =
            Resource::ALL.into_iter().filter(|resource| resource.row().holders.contains(&holder)).collect();
        for (subject, users) in subjects {
            let first = budgets.len();
            for &resource in &resources {
                readers::read(resource, subject, snapshot, eviction_threshold, &mut budgets);
            }
            budgets[first..].iter_mut().for_each(|budget| budget.users.clone_from(&users));
        }
    };
    let containers = 0..snapshot.containers.len();
    add(Holder::Node, &mut [(Subject::Node, containers.clone().collect())].into_iter());
    add(Holder::Pod, &mut (0..).map(Subject::Pod).zip(of_pods));
    add(Holder::Container, &mut containers.map(|index| (Subject::Container(index), Users::from_elem(index, 1))));
    add(Holder::Mount, &mut (0..).map(Subject::Mount).zip(of_mounts));
    add(Holder::Gpu, &mut (0..).map(Subject::Gpu).zip(of_gpus));
    budgets
}

/// The users of each pod, each mount and each GPU.
fn users_of_shared(snapshot: &Snapshot) -> (Vec<Users>, Vec<Users>, Vec<Users>) {
    let none = |length| vec![Users::new(); length];
    let (mut pods, mut mounts, mut gpus) =
        (none(snapshot.pods.len()), none(snapshot.mounts.len()), none(snapshot.gpus.len()));
    for (index, container) in snapshot.containers.iter().enumerate() {
        container.pod.into_iter().for_each(|pod| pods[pod].push(index));
        container.gpus.iter().for_each(|(gpu, _)| gpus[*gpu].push(index));
        for (_, mount) in &container.mounts {
            // A container can have one tmpfs at several mount points.
            if mounts[*mount].last() != Some(&index) {
                mounts[*mount].push(index);
            }
        }
    }
    (pods, mounts, gpus)
}
