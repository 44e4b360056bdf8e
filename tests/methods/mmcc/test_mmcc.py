"""MMCC's mechanics, and its learning on recipes made of random vectors."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from counterflow.media.subtitles import Utterance
from counterflow.methods.mmcc import order
from counterflow.methods.mmcc.config import FRAMES, PRESETS, TEXT, MmccConfig
from counterflow.methods.mmcc.dataset import Narration
from counterflow.methods.mmcc.network import Embedded
from counterflow.methods.mmcc.nodes import Nodes
from counterflow.methods.mmcc.recipe import MmccRecipe
from counterflow.synth.dice import Dice
from counterflow.training.loop import train

RECIPES, STEPS, WIDTH = 8, 6, 48
LOOKS, WORDS = Dice(0).normal(2, RECIPES, STEPS, WIDTH)
FRAME_STEPS, LAPTOP = torch.arange(24) // 4, PRESETS["laptop"]
CONFIG = replace(
    LAPTOP,
    loop=replace(LAPTOP.loop, steps=300, warmup_steps=10, save_every=1000),
    model=MmccConfig(image_width=WIDTH, text_width=WIDTH, width=64),
    windows=8,
    dropout=0,
)


def narration(seed):
    """24 frames and 12 utterances of recipe `seed % RECIPES`. A fifth of the utterances are chatter."""
    rng, recipe = Dice(seed + 1), seed % RECIPES
    frames = LOOKS[recipe, FRAME_STEPS] + 0.5 * rng.normal(24, WIDTH) + 0.5 * rng.normal(WIDTH)
    said = torch.where(rng.chance(0.2, 12, 1), rng.normal(12, WIDTH), WORDS[recipe, FRAME_STEPS[::2]])
    utterances = [Utterance(4 * at, 4 * at + 3, f"{seed} {at}") for at in range(12)]
    return Nodes(
        Narration(str(seed)), frames, 2 * torch.arange(24.0) + 0.5, said + 0.5 * rng.normal(12, WIDTH), utterances
    )


def recipe(count=4, **changes):
    return MmccRecipe(replace(CONFIG, **changes), [narration(seed) for seed in range(count)])


@torch.no_grad()
def examine(model):
    names, scores = model.embed(TEXT, WORDS.flatten(0, 1)).key, []
    for seed in range(1000, 1048):
        frames = model.embed(FRAMES, narration(seed).frames)
        ahead, truth = (
            model.edge(model.state(FRAMES, frames.z), forward=True)[:20],
            seed % RECIPES * STEPS + FRAME_STEPS,
        )
        picked, named = FRAME_STEPS[model.attend(ahead, frames).argmax(1)], (ahead @ names.T).argmax(1)
        five = model.transitions(FRAMES, Embedded(*(part[[17, 1, 9, 13, 5]] for part in frames))).numpy()
        flags = [
            (frames.key @ names.T).argmax(1) == truth,
            picked > FRAME_STEPS[:20],
            (named > truth[:20]) & (named <= truth[-1]),
        ]
        scores.append(
            [*(flag.float().mean() for flag in flags), order.kendall(np.array([4, 0, 2, 3, 1])[order.best_order(five)])]
        )
    return np.mean(scores, 0)


def test_it_learns_the_order_of_recipes_and_correspondence_alone_does_not(tmp_path):
    train(full := recipe(200), CONFIG.loop, tmp_path / "full", "cpu")
    assert (examine(full.model) >= [0.95, 0.9, 0.6, 0.75]).all()  # naming, later picks, recall at 1, Kendall
    train(
        plain := recipe(200, cycle=False, stillness=False, direction=False),
        replace(CONFIG.loop, steps=100),
        tmp_path / "plain",
        "cpu",
    )
    naming, *_, kendall = examine(plain.model)
    assert naming > 0.95 and abs(kendall) < 0.25


def test_attention_sums_to_1_and_gives_nothing_to_padding_or_barred_nodes():
    model = recipe().model
    nodes = model.embed(FRAMES, narration(0).frames)._replace(valid=torch.arange(24) < 20)
    weights = model.attend(nodes.key[:5], nodes, torch.arange(24) > 3).exp()
    assert torch.allclose(weights.sum(1), torch.ones(5)) and not weights[:, 20:].any() and not weights[:, :4].any()


@given(st.permutations(range(12)))
def test_permuting_the_nodes_only_permutes_the_scores(shuffle):
    model, said = recipe(1).model, narration(0).sentences
    plain, shuffled = (model.transitions(TEXT, model.embed(TEXT, part)) for part in (said, said[shuffle]))
    assert torch.allclose(plain[shuffle][:, shuffle], shuffled, atol=1e-3)


@given(st.integers(0, 999), st.integers(1, 7))
def test_the_solver_matches_brute_force(seed, count):
    scores = np.random.default_rng(seed).normal(size=(count, count))

    def value(one):
        return scores[one[:-1], one[1:]].sum() + np.triu((scores - scores.T)[np.ix_(one, one)], 1).sum()

    best = max(permutations(range(count)), key=lambda one: value(np.array(one)))
    assert tuple(order.best_order(scores)) == best


def test_many_things_are_put_in_order_by_local_moves():
    rank = np.random.default_rng(0).permutation(40)
    scores = -np.abs(rank - rank[:, None] - 1) + np.random.default_rng(1).normal(0, 0.2, (40, 40))
    assert rank[order.best_order(scores)].tolist() == list(range(40))


def test_measures_of_order():
    for answer, expected in (([0, 1, 2, 3], (1, 1, 0)), ([3, 2, 1, 0], (-1, -1, 4)), ([1, 2, 3, 0], (0, -0.2, 2))):
        assert [
            measure(np.array(answer)) for measure in (order.kendall, order.spearman, order.edit_distance)
        ] == pytest.approx(expected)


def test_the_cycle_loss_reaches_every_part():
    (one := recipe())(0, 0)["cycle"].backward()
    assert all(weight.grad.any() for weight in one.model.parameters())


@pytest.mark.parametrize(
    "switch",
    [
        {"modalities": "frames"},
        {"modalities": "text"},
        {"restrict_forward": False},
        {"restrict_backward": True},
        {"curriculum": False},
        {"uniform_starts": True},
    ],
    ids=str,
)
def test_every_switch_changes_the_cycle(switch):
    plain, switched = (recipe(**changes)(0, 0)["cycle"] for changes in ({}, switch))
    assert switched.isfinite() and switched != plain


@pytest.mark.parametrize("frames", [0, 1])
def test_a_narration_may_have_far_fewer_frames_than_sentences(frames):
    few = narration(0)._replace(frames=narration(0).frames[:frames], frame_times=torch.ones(frames))
    for narrations in ([few, narration(1)], [few]):
        sum((one := MmccRecipe(CONFIG, narrations))(0, 0).values()).backward()
        assert all(weight.grad.isfinite().all() for weight in one.model.parameters())
