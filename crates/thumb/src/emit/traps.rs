//! Makes branches to a trap's stub narrow.
//!
//! The stub is too far for a narrow branch, but another branch to the stub is often near, and is taken too if the first
//! branch's condition implies its own. The path is cold, so the extra hops do not matter.
//!
//! [`chain`] links each branch to the next with the same stub and condition. Relaxation cuts the links that are too
//! long, leaving runs that end in a wide branch. [`share`] narrows that branch too where it can, by redirecting the run
//! to a branch with a weaker condition, or to an island: a `b.w` that is inserted for several runs.

use std::collections::BTreeMap;

use planish_ir::FuncId;
use rustc_hash::FxHashMap;

use super::body::{Body, Exit, Gap, Label, Piece};
use super::encode::relative::Reach;
use crate::inst::Cond;

/// The most branches in one run. The isolation check follows a run from each of them.
const MAX_CHAIN: u32 = 32;

/// Room for an island itself, and for the branch around it.
const ISLAND_SLACK: i64 = 8;

pub fn chain(body: &mut Body) {
    let mut next = FxHashMap::default();
    for slot in body.slots.iter_mut().rev() {
        if let Piece::Exit(Exit { cond, to, label: Some(label), ref mut via, .. }) = slot.piece {
            let later = next.get(&(to, cond)).copied().filter(|&(_, length)| length < MAX_CHAIN);
            *via = later.map(|(later, _)| later);
            next.insert((to, cond), (label, later.map_or(1, |(_, length)| length + 1)));
        }
    }
}

#[derive(Clone, Copy)]
struct Site {
    slot: usize,
    offset: i64,
    label: Label,
    is_wide: bool,
}

/// The conditions that hold whenever `cond` does, whatever set the flags.
fn weaker(cond: Cond) -> &'static [Cond] {
    use Cond::*;
    match cond {
        Eq => &[Ls, Le],
        Lo => &[Ls],
        Hi => &[Hs, Ne],
        Lt => &[Le],
        Gt => &[Ge, Ne],
        Ne | Hs | Mi | Pl | Vs | Vc | Ls | Ge | Le => &[],
    }
}

/// Whether anything changed.
pub fn share(body: &mut Body, for_size: bool) -> bool {
    let mut stubs: BTreeMap<FuncId, FxHashMap<Option<Cond>, Vec<Site>>> = BTreeMap::new();
    for (slot, (content, &offset)) in body.slots.iter().zip(&body.offsets).enumerate() {
        if let Piece::Exit(Exit { cond, to, label: Some(label), via, .. }) = content.piece {
            let site = Site { slot, offset: offset.into(), label, is_wide: via.is_none() };
            stubs.entry(to).or_default().entry(cond).or_default().push(site);
        }
    }
    let mut changed = false;
    let mut islands = Vec::new();
    for (&stub, sites) in &stubs {
        let mut unserved = Vec::new();
        for (cond, alike) in Cond::ALL.into_iter().filter_map(|cond| Some((cond, sites.get(&Some(cond))?))) {
            let conds = [None].into_iter().chain(weaker(cond).iter().copied().map(Some));
            let hosts: Vec<_> = conds.filter_map(|cond| sites.get(&cond)).collect();
            for run in alike.split_inclusive(|site| site.is_wide).map(reversible) {
                let host_for = |site: &Site| hosts.iter().find_map(|hosts| first_in_reach(site, hosts));
                match run.iter().enumerate().rev().find_map(|(index, site)| Some((index, host_for(site)?))) {
                    Some((index, host)) => {
                        redirect(body, &run[index..], host);
                        changed = true;
                    }
                    None => unserved.push(run),
                }
            }
        }
        unserved = add_islands(body, stub, unserved, Gap::Free, &mut islands);
        if for_size || body.dialect.is_thumb1() {
            add_islands(body, stub, unserved, Gap::NeedsBranch, &mut islands);
        }
    }
    if islands.is_empty() {
        return changed;
    }
    body.insert(islands);
    true
}

/// Sends a long jump to a stub by way of an earlier one that a narrow jump reaches. Whether anything changed.
pub fn shorten_jumps(body: &mut Body) -> bool {
    /// Room for the pools that are yet to come between the two.
    const SLACK: i64 = 256;
    let (mut latest, mut changed) = (FxHashMap::<FuncId, (Label, u32)>::default(), false);
    for (slot, &offset) in body.slots.iter_mut().zip(&body.offsets) {
        let Piece::Exit(Exit { cond, to, label: Some(label), via: via @ None, .. }) = &mut slot.piece else { continue };
        let reaches = |it: &&(_, u32)| Reach::NARROW.covers_with_slack(i64::from(it.1) - i64::from(offset), SLACK);
        match latest.get(to).filter(reaches).filter(|_| cond.is_none()) {
            Some(&(host, _)) => (*via, changed) = (Some(host), true),
            None => _ = latest.insert(*to, (*label, offset)),
        }
    }
    changed
}

/// The longest suffix of a run whose links would also reach if reversed.
fn reversible(run: &[Site]) -> &[Site] {
    let cut = run.windows(2).rposition(|pair| !Reach::NARROW_IF.covers(pair[0].offset - pair[1].offset));
    &run[cut.map_or(0, |cut| cut + 1)..]
}

fn first_in_reach(site: &Site, hosts: &[Site]) -> Option<Label> {
    let host = hosts.get(hosts.partition_point(|host| site.offset - host.offset > Reach::NARROW_IF.backward()))?;
    Reach::NARROW_IF.covers(host.offset - site.offset).then_some(host.label)
}

/// Sends the first of the sites to `host`, and each other to the one before it.
fn redirect(body: &mut Body, sites: &[Site], mut host: Label) {
    for site in sites {
        if let Piece::Exit(exit) = &mut body.slots[site.slot].piece {
            exit.via = Some(std::mem::replace(&mut host, site.label));
        }
    }
}

/// Adds an island in each gap of the given kind that enough runs reach to pay for it. Returns the remaining runs.
fn add_islands<'a>(
    body: &mut Body,
    stub: FuncId,
    mut runs: Vec<&'a [Site]>,
    kind: Gap,
    islands: &mut Vec<(usize, Vec<Piece>)>,
) -> Vec<&'a [Site]> {
    // The bytes saved when a run's last branch becomes narrow. On Thumb-1 it saves a cycle too.
    let gain = if body.dialect.is_thumb1() { 5 } else { 2 };
    let cost = if kind == Gap::Free { 4 } else { 6 };
    if runs.len() * gain <= cost {
        return runs;
    }
    let (backward, forward) = (Reach::NARROW_IF.backward() - ISLAND_SLACK, Reach::NARROW_IF.forward() - ISLAND_SLACK);
    runs.sort_by_key(|run| run[0].offset);
    let mut waiting = runs.into_iter().peekable();
    let (mut near, mut passed): (Vec<&[Site]>, _) = (Vec::new(), Vec::new());
    for index in 0..=body.slots.len() {
        if body.gap(index) != Some(kind) {
            continue;
        }
        let offset = i64::from(body.offsets[index]);
        near.extend(std::iter::from_fn(|| waiting.next_if(|run| run[0].offset - backward <= offset)));
        passed.extend(near.extract_if(.., |run| run[run.len() - 1].offset + forward < offset));
        if near.len() * gain > cost {
            let label = body.new_label();
            for run in near.drain(..) {
                redirect(body, &run[run.partition_point(|site| site.offset - backward <= offset) - 1..], label);
            }
            let island = Exit { cond: None, to: stub, label: Some(label), via: None, far: false };
            islands.push((index, vec![Piece::Exit(island)]));
        }
    }
    passed.into_iter().chain(near).chain(waiting).collect()
}
