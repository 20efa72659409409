//! A Bevy app, and code that uses the crate `profiling`. Neither knows tickscope.

use std::time::Duration;

use bevy_app::{App, Startup, Update};
use bevy_ecs::prelude::*;
use tracing_subscriber::prelude::*;

#[derive(Component)]
struct Ship;

fn spawn_ships(mut commands: Commands) {
    commands.spawn(Ship);
}

fn steer(ships: Query<&Ship>) {
    ships.iter().for_each(|_| paint());
}

fn collide(mut frame: Local<u32>) {
    *frame += 1;
    std::thread::sleep(Duration::from_millis(if *frame == 7 { 300 } else { 2 }));
}

fn paint() {
    profiling::function_scope!();
    profiling::scope!("shapes", "sprites");
    tessellate();
    // As Bevy's renderer names its shadow passes.
    let _pass = tracing::info_span!("", "{}", "shadow_pass_directional").entered();
}

#[profiling::function]
fn tessellate() {}

fn main() {
    tracing_subscriber::registry().with(tickscope::TracingLayer::new()).init();
    let mut app = App::new();
    app.add_systems(Startup, spawn_ships).add_systems(Update, (steer, collide));
    for _ in 0..10 {
        app.update();
        // It sends the event that Bevy's renderer does.
        profiling::finish_frame!();
    }
    // A game often ends so, with its spans still alive.
    std::process::exit(0);
}
