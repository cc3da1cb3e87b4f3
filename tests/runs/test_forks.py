def test_a_fork_has_a_name_of_its_own_and_is_no_child_of_its_originals_parent(runtime):
    runtime.append("child", {"type": "run.started", "name": "Refund", "parent_run": "boss"}, {"type": "message"})
    runtime.send("runs/child/fork", {"at": 2, "run": "again"})
    runtime.send("runs/again/fork", {"at": 3, "run": "once-more"})

    runs = [runtime.read(f"runs/{run}") for run in ("child", "again", "once-more")]

    assert [(run["name"], run["parent_run"], run["forked_from"]) for run in runs] == [
        ("Refund", "boss", None),
        ("Refund (fork at step 2)", None, "child"),
        ("Refund (fork at step 2) (fork at step 3)", None, "again"),
    ]
