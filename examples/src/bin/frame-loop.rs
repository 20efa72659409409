//! A game's frame loop: particles move, collide on three threads, and are drawn into a small
//! image, while an audio thread keeps its own pace. Every 50th frame also rebuilds the navigation,
//! and so takes too long.
//!
//! Usage: `frame-loop [FRAMES] [--in-background] [--softer]`
//!
//! `--in-background` mends the slow frames. `--softer` blurs twice as much, and stands in for a
//! change that makes every frame slower.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tickscope::{frame, instrument_zone, message, next_zone, open_zone, plot, plot_config, zone};

const SIZE: usize = 256;
const PARTICLES: usize = 1500;
const WORKERS: usize = 3;
const FRAME: Duration = Duration::from_micros(16_667);
const SLOW_DISK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
struct Particle {
    position: [f32; 2],
    velocity: [f32; 2],
}

#[derive(Clone)]
struct World {
    particles: Arc<Vec<Particle>>,
    image: Vec<u8>,
    seed: u32,
}

/// A thread that works out the pushes on its share of the particles.
struct Worker {
    jobs: mpsc::Sender<Arc<Vec<Particle>>>,
    pushes: mpsc::Receiver<Vec<[f32; 2]>>,
}

#[instrument_zone]
impl World {
    fn new() -> World {
        let mut world = World { particles: Arc::default(), image: vec![0; SIZE * SIZE], seed: 1 };
        let mut particle = |_| Particle {
            position: [(); 2].map(|()| world.random() * SIZE as f32),
            velocity: [(); 2].map(|()| world.random() - 0.5),
        };
        world.particles = Arc::new((0..PARTICLES).map(&mut particle).collect());
        world
    }

    #[instrument_zone(skip)]
    fn random(&mut self) -> f32 {
        self.seed = self.seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (self.seed >> 8) as f32 / (1 << 24) as f32
    }

    fn step(&mut self, workers: &[Worker]) {
        let mut phase = open_zone!("wait for collisions", workers = workers.len());
        for worker in workers {
            worker.jobs.send(self.particles.clone()).expect("the worker is alive");
        }
        let pushes: Vec<_> =
            workers.iter().flat_map(|worker| worker.pushes.recv()).flatten().collect();
        plot!("contacts", pushes.iter().filter(|push| **push != [0.0; 2]).count());

        next_zone!(phase, "integrate", bodies = pushes.len());
        for (particle, push) in Arc::make_mut(&mut self.particles).iter_mut().zip(pushes) {
            for (axis, push) in push.into_iter().enumerate() {
                particle.velocity[axis] = (particle.velocity[axis] + push).clamp(-1.0, 1.0);
                let moved = particle.position[axis] + particle.velocity[axis];
                particle.position[axis] = moved.rem_euclid(SIZE as f32);
            }
        }
    }

    #[instrument_zone(color = 0x33aaff)]
    fn render(&mut self, blur_passes: u32) {
        for particle in self.particles.iter() {
            let [x, y] = particle.position.map(|along| along as usize % SIZE);
            self.image[y * SIZE + x] = u8::MAX;
        }
        for pass in 0..blur_passes {
            zone!("blur", pass = pass);
            for at in SIZE..self.image.len() - SIZE {
                let around =
                    [at - SIZE, at - 1, at + 1, at + SIZE].map(|at| u16::from(self.image[at]));
                self.image[at] = (around.iter().sum::<u16>() / 4) as u8;
            }
        }
    }

    /// The cause of the slow frames.
    fn rebuild_navigation(&mut self) {
        {
            zone!("load map");
            thread::sleep(SLOW_DISK);
        }
        let mut costs: Vec<f32> = (0..600_000).map(|_| self.random()).collect();
        plot!("memory", size_of_val(&*costs) + self.image.len());
        zone!("sort costs", costs = costs.len());
        costs.sort_by(f32::total_cmp);
        message!("navigation has {} cheap nodes", costs.partition_point(|&cost| cost < 0.5));
    }
}

#[instrument_zone(color = 0xcc6600)]
fn collide(particles: &[Particle], share: usize) -> Vec<[f32; 2]> {
    let push_on = |own: &Particle| {
        particles.iter().fold([0.0; 2], |push, other| {
            let [x, y] = [0, 1].map(|axis| own.position[axis] - other.position[axis]);
            if x * x + y * y < 9.0 { [push[0] + x * 0.05, push[1] + y * 0.05] } else { push }
        })
    };
    particles
        .iter()
        .skip(share * PARTICLES / WORKERS)
        .take(PARTICLES / WORKERS)
        .map(push_on)
        .collect()
}

fn spawn_worker(share: usize) -> Worker {
    let (jobs, inbox) = mpsc::channel::<Arc<Vec<Particle>>>();
    let (outbox, pushes) = mpsc::channel();
    let work =
        move || inbox.iter().try_for_each(|particles| outbox.send(collide(&particles, share)));
    thread::Builder::new().name(format!("physics-{share}")).spawn(work).expect("a thread starts");
    Worker { jobs, pushes }
}

fn play_audio(is_done: &AtomicBool) {
    tickscope::set_thread_name("audio");
    let mut phase = 0.0_f32;
    while !is_done.load(Ordering::Relaxed) {
        frame!("audio");
        {
            zone!("mix");
            let samples = (0..4800).map(|index| (phase + index as f32 * 0.0576).sin());
            phase = std::hint::black_box(samples.sum());
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn main() {
    let (mut frames, mut is_in_background, mut blur_passes) = (180, false, 4);
    for argument in std::env::args().skip(1) {
        match &*argument {
            "--in-background" => is_in_background = true,
            "--softer" => blur_passes = 8,
            number => frames = number.parse().expect("an option or a number of frames"),
        }
    }
    plot_config!("memory", unit = Bytes, step = true, fill = true);

    let workers: Vec<_> = (0..WORKERS).map(spawn_worker).collect();
    let (mut world, is_done) = (World::new(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| play_audio(&is_done));
        for number in 1..=frames {
            let began = Instant::now();
            frame!();
            world.step(&workers);
            match (number % 50 == 0, is_in_background) {
                (false, _) => {}
                (true, false) => world.rebuild_navigation(),
                (true, true) => {
                    let mut copy = world.clone();
                    scope.spawn(move || copy.rebuild_navigation());
                }
            }
            world.render(blur_passes);
            plot!("memory", world.image.len());
            thread::sleep(FRAME.saturating_sub(began.elapsed()));
        }
        frame!();
        is_done.store(true, Ordering::Relaxed);
    });
    let brightness: u64 = world.image.iter().map(|&pixel| u64::from(pixel)).sum();
    println!("{frames} frames; the last has a brightness of {brightness}");
}
