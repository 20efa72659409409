//! Runs real passes on a Vulkan device, such as lavapipe. Perfetto judges the trace.

use std::process::Command;

use tickscope::{zone, zone_site};
use tickscope_wgpu::{QueueTrack, wgpu};

const SHADER: &str = "
@group(0) @binding(0) var<storage, read_write> numbers: array<u32>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var number = id.x;
    for (var round = 0; round < 1000; round++) { number = number * number + 12345u; }
    numbers[id.x] = number;
}";

fn device(required_features: wgpu::Features) -> (wgpu::Device, wgpu::Queue) {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    println!("{:?}", adapter.get_info());
    let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
    pollster::block_on(adapter.request_device(&descriptor)).unwrap()
}

fn compute(device: &wgpu::Device, gpu: &mut QueueTrack) {
    let source = wgpu::ShaderSource::Wgsl(SHADER.into());
    let module = &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let (size, usage) = (4 << 16, wgpu::BufferUsages::STORAGE);
    let numbers = device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    });
    let entries = &[wgpu::BindGroupEntry { binding: 0, resource: numbers.as_entire_binding() }];
    let layout = &pipeline.get_bind_group_layout(0);
    let group =
        device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });

    for round in 0..5 {
        let mut encoder = device.create_command_encoder(&Default::default());
        let timestamp_writes = gpu.compute_pass(zone_site!("squares"));
        let mut pass = encoder
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(1024, 1, 1);
        drop(pass);
        let commands = encoder.finish();
        zone!("round", round = round);
        {
            zone!("submit");
            gpu.submit([commands]);
        }
        zone!("read back");
        gpu.flush();
    }
}

/// More render passes than one batch holds, behind one that is never submitted.
fn render(device: &wgpu::Device, gpu: &mut QueueTrack) {
    let texture = device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: 64, height: 64, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Rgba8Unorm,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
        #[cfg(not(feature = "wgpu-30"))]
        texture_binding_view_dimension: None,
    });
    let (view, ops) = (&texture.create_view(&Default::default()), Default::default());
    let target =
        wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops };
    let mut encode = |site, passes| {
        let mut encoder = device.create_command_encoder(&Default::default());
        for _ in 0..passes {
            encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
                color_attachments: &[Some(target.clone())],
                timestamp_writes: gpu.render_pass(site),
                ..Default::default()
            });
        }
        encoder.finish()
    };
    drop(encode(zone_site!("abandoned"), 3));
    let commands = encode(zone_site!("clear"), 100);
    zone!("draw");
    gpu.submit([commands]);
    gpu.flush();
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs a Vulkan device and COLLECTOR; .ci/gpu runs it"]
fn a_pass_lies_between_its_submission_and_its_read_back() {
    let [tick, json] =
        ["tick", "json"].map(|end| format!("{}/gpu.{end}", env!("CARGO_TARGET_TMPDIR")));
    let _ = std::fs::remove_file(&tick);
    tickscope::builder().file(&tick).apply().unwrap();

    let (device, queue) = device(wgpu::Features::empty());
    let mut untimed = QueueTrack::new("untimed", &device, &queue);
    assert!(untimed.compute_pass(zone_site!("untimed")).is_none());
    untimed.submit([]);

    let (device, queue) = self::device(wgpu::Features::TIMESTAMP_QUERY);
    let mut gpu = QueueTrack::new("queue", &device, &queue);
    compute(&device, &mut gpu);
    render(&device, &mut gpu);
    // Eight query sets hold 16,384 passes. These are never submitted, so they all count as dropped.
    let granted = (0..20_000).filter(|_| gpu.compute_pass(zone_site!("surplus")).is_some());
    assert_eq!(granted.count(), 16_384);
    drop(gpu);
    let mut gpu = QueueTrack::new("next queue", &device, &queue);
    assert!(gpu.compute_pass(zone_site!("surplus")).is_some(), "the sets were given back");
    drop(gpu);
    let mut gpu = QueueTrack::new("paused queue", &device, &queue);
    tickscope::set_enabled(false);
    assert!(gpu.compute_pass(zone_site!("paused")).is_none());

    assert!(tickscope::flush(std::time::Duration::from_secs(60)));
    let collector = std::env::var("COLLECTOR").expect("COLLECTOR is set");
    let info = output(Command::new(&collector).args(["info", "--json", &tick]));
    assert!(info.replace(' ', "").contains(r#""dropped_zones":20004,"#), "{info}");
    output(Command::new(collector).args(["convert", "--force", &tick, &json]));
    let ask = |query: &str| {
        let mut perfetto = Command::new("../../server/tests/perfetto/perfetto-sql");
        output(perfetto.args(["--no-header", &json, query])).trim().replace('\t', " ")
    };
    assert_eq!(ask("select count(*) from stats where severity != 'info' and value > 0"), "0");
    assert_eq!(
        ask("select s.name, count(*) from slice s join thread_track k on k.id = track_id
             join thread t using (utid) where t.name = 'queue' group by 1 order by 1"),
        "clear 100\nsquares 5"
    );
    // Each arrow leads from a submission to a pass, which fills most of the time until it is read back.
    let rounds = ask(
        "select pass.ts - submit.ts, back.ts + back.dur - pass.ts - pass.dur, pass.dur, round.dur
         from flow join slice submit on submit.id = slice_out join slice pass on pass.id = slice_in
         join slice round on round.id = submit.parent_id
         join slice back on back.parent_id = round.id and back.name = 'read back'
         where submit.name = 'submit' and pass.name = 'squares'",
    );
    println!("after submission, before read-back, pass, round, in ns:\n{rounds}");
    let numbers = |row: &str| row.split(' ').map(|cell| cell.parse().unwrap()).collect();
    let rounds: Vec<Vec<i64>> = rounds.lines().map(numbers).collect();
    assert_eq!(rounds.len(), 5);
    assert!(rounds.iter().all(|round| round[0] > 0 && round[1] > 0));
    assert!(rounds.iter().any(|round| round[2] > round[3] / 2));
    assert_eq!(ask("select count(*) from flow"), "6");
}
