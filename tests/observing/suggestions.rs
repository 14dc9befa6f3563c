use futures_util::future::join_all;

use super::*;

#[tokio::test(start_paused = true)]
async fn it_cuts_under_a_thousandth_of_all_the_calls_seen() {
    for seed in 0..12 {
        let (mut rng, command) = (fastrand::Rng::with_seed(seed), observing(|it| it));
        let (scale, tail) = (rng.f64() * 300.0, 0.2 + rng.f64() * 0.6);
        let draw = |_| (scale / (1.0 - rng.f64()).powf(tail)) as u64;
        let mut times = Vec::from_iter((0..1000 + seed * 300).map(draw));
        join_all(times.iter().map(|&it| command.run(answer_after(it)))).await;
        sleep(ms(86_400_000)).await;

        let seen = seen(&command);
        let suggested = seen.suggested_timeout.unwrap();
        times.sort_unstable();
        let slowest_kept = ms(times[times.len() - times.len().div_ceil(1000)]);
        assert!(!seen.has_too_few_calls());
        assert!(suggested >= slowest_kept * 2, "seed {seed}");
        assert!(suggested <= ms(300).max(slowest_kept * 4), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn few_calls_say_so_and_never_lower_the_timeout() {
    let command = observing(|it| it);
    assert_eq!(seen(&command).suggested_timeout, None);
    for _ in 0..999 {
        command.run(answer_after(2)).await.unwrap();
    }
    assert!(seen(&command).has_too_few_calls());
    assert_eq!(seen(&command).suggested_timeout, Some(ms(1000)));
    command.run(answer_after(2)).await.unwrap();
    assert_eq!(seen(&command).suggested_timeout, Some(ms(300)));
}

#[tokio::test(start_paused = true)]
async fn quick_errors_and_abandoned_calls_do_not_move_it() {
    let command = observing(|it| it);
    command.run(answer_after(4000)).await.unwrap();
    for _ in 0..5000 {
        command.run(broken()).await.unwrap_err();
    }
    let hang = command.run(answer_after(900_000));
    tokio::time::timeout(ms(60_000), hang).await.unwrap_err();
    assert_eq!(seen(&command).suggested_timeout, Some(ms(8000)));
    assert!(seen(&command).has_too_few_calls());
}

#[tokio::test(start_paused = true)]
async fn the_lines_load_as_they_are_whatever_the_key() {
    const PIECES: [&str; 32] = [
        "api#",
        "GET/",
        "{id}",
        "{*rest}",
        ":",
        "=",
        " ",
        "\t",
        "\n",
        "\r",
        "\\",
        "\\u",
        "#",
        "!",
        "[",
        "]",
        "[0]",
        ".",
        "${HOME}",
        "é",
        "😀",
        "\u{feff}",
        "\u{85}",
        "\0",
        "\"",
        "@a@",
        "hystrix.",
        "command.",
        ".fallback",
        ".execution",
        "*",
        "(a,b)",
    ];
    let (mut rng, registry) = (fastrand::Rng::with_seed(0), Registry::adaptive());
    registry.observe_only(true);
    for _ in 0..600 {
        let key =
            String::from_iter((0..rng.usize(1..5)).map(|_| PIECES[rng.usize(..PIECES.len())]));
        registry.command(key).run(answer_after(1500)).await.unwrap();
    }
    let lines = registry.snapshot().suggested_properties();
    for (text, is_observing) in [
        (lines.clone(), true),
        (lines.replace("\n#hystrix", "\nhystrix"), false),
    ] {
        load(&registry, &text);
        assert_eq!(registry.unused_keys(), [""; 0]);
        for command in registry.snapshot().commands {
            let mut settings = command.settings().into_iter();
            let timeout = settings.find(|it| it.property.ends_with("thread.timeoutInMilliseconds"));
            assert_eq!(timeout.unwrap().value, "3000", "{:?}", command.key);
            assert_eq!(
                command.observation.unwrap().is_active,
                is_observing,
                "{:?}",
                command.key
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_line_sets_the_timeout_of_every_command() {
    let registry = Registry::adaptive();
    registry.observe_only(true);
    registry
        .command("default")
        .run(answer_after(5))
        .await
        .unwrap();
    assert_eq!(registry.snapshot().suggested_properties(), "");
}
