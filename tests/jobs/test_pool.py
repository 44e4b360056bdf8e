import multiprocessing
import os
import time

from counterflow.jobs import pool


def behave(task, progress):
    if task == "crash":
        os._exit(9)
    if task == "stall":
        time.sleep(600)
    if task == "raise":
        raise KeyError("why")
    if task == "long":
        for step in range(60):
            progress(step, 60)
            time.sleep(0.05)
    return task


def test_a_crash_a_stall_or_an_error_costs_one_task(monkeypatch):
    outcomes = {}
    for task, outcome in pool.map_in_workers(behave, ["crash", "stall", "raise", "fine"], 2, lambda *_: None):
        outcomes[task] = str(outcome)
        if len(outcomes) == 3:
            monkeypatch.setattr(pool, "STALL_SECONDS", 0)
    assert "died" in outcomes["crash"] and "no progress" in outcomes["stall"]
    assert (outcomes["raise"], outcomes["fine"]) == ("KeyError('why')", "fine")


def test_a_long_task_that_makes_progress_is_shown_and_not_cut_off(monkeypatch):
    shown = []
    outcomes = pool.map_in_workers(behave, ["fine", "long"], 1, lambda done, total: shown.append(done / total))
    next(outcomes)  # the worker has started
    monkeypatch.setattr(pool, "STALL_SECONDS", 2)
    assert list(outcomes) == [("long", "long")]
    assert shown == sorted(shown) and shown[-1] == 1 and any(0.5 < share < 1 for share in shown)


def test_a_worker_that_dies_between_tasks_costs_one_at_most():
    others, outcomes = set(multiprocessing.active_children()), pool.map_in_workers(behave, "abc", 1, lambda *_: None)
    next(outcomes)
    for worker in set(multiprocessing.active_children()) - others:
        worker.kill()
    assert list(outcomes)[1:] == [("c", "c")]
