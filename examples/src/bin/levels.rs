//! A game that loads and plays 40 levels, and grows with each of them. The guide "Find a leak"
//! finds out why. `--weak-owners` mends that.

use std::alloc::System;
use std::cell::RefCell;
use std::hint::black_box;
use std::rc::{Rc, Weak};
use std::time::Duration;

use tickscope::instrument_zone;

#[global_allocator]
static ALLOCATOR: tickscope::Allocator<System> = tickscope::Allocator::new(System);

const LEVELS: u32 = 40;
const MONSTERS: usize = 50;

struct Level {
    terrain: Vec<u8>,
    monsters: Vec<Rc<Monster>>,
}

struct Monster {
    mesh: Vec<f32>,
    weapon: RefCell<Option<Weapon>>,
}

/// A weapon knows its owner.
enum Weapon {
    /// The cause of the leak: the monster and its weapon keep each other alive.
    Strong(Rc<Monster>),
    Weak(Weak<Monster>),
}

impl Weapon {
    fn owner(&self) -> Option<Rc<Monster>> {
        match self {
            Weapon::Strong(owner) => Some(owner.clone()),
            Weapon::Weak(owner) => owner.upgrade(),
        }
    }
}

// The next three functions stand in for a library that has no zones. No function here is inlined,
// so that each shows in call stacks even with no debug information.

#[inline(never)]
fn read_terrain() -> Vec<u8> {
    black_box(vec![1; 1 << 20])
}

#[inline(never)]
fn build_mesh() -> Vec<f32> {
    black_box(vec![0.5; 2048])
}

#[inline(never)]
fn spawn_monster(has_weak_owner: bool) -> Rc<Monster> {
    let monster = Rc::new(Monster { mesh: build_mesh(), weapon: RefCell::new(None) });
    monster.weapon.replace(Some(if has_weak_owner {
        Weapon::Weak(Rc::downgrade(&monster))
    } else {
        Weapon::Strong(monster.clone())
    }));
    monster
}

#[instrument_zone]
#[inline(never)]
fn load_level(has_weak_owners: bool) -> Level {
    let monsters = (0..MONSTERS).map(|_| spawn_monster(has_weak_owners)).collect();
    Level { terrain: read_terrain(), monsters }
}

#[instrument_zone]
#[inline(never)]
fn play(level: &Level) -> f32 {
    let explored = black_box(level.terrain.clone());
    std::thread::sleep(Duration::from_millis(10));
    let fighters =
        level.monsters.iter().filter_map(|monster| monster.weapon.borrow().as_ref()?.owner());
    fighters.map(|fighter| fighter.mesh[0] * f32::from(explored[0])).sum()
}

fn main() {
    let has_weak_owners = std::env::args().any(|argument| argument == "--weak-owners");
    let score: f32 = (0..LEVELS).map(|_| play(&load_level(has_weak_owners))).sum();
    println!("played {LEVELS} levels, and scored {score}");
}
