"""A whole model as XGBoost's JSON. The format is that of XGBoost 3.1, which names categories."""

from typing import Any

import numpy as np

from coterie.learn.boost.model import LEAF, Forest, Part
from coterie.learn.boost.splits import Splits
from coterie.learn.columns import Column
from coterie.learn.sites.edges import as_float32

_NO_PARENT = 2**31 - 1
_LOWEST = float(np.finfo(np.float32).min)


def xgboost_document(part: Part) -> dict[str, Any]:
    manifest, forest, target = part.manifest, part.held, part.manifest.target
    assert isinstance(forest, Forest) and target
    outputs, columns, count = len(target.start), manifest.columns, len(forest.root)
    # XGBoost drops its base score beside a base margin, so the first trees carry the start.
    starts = [*target.start, *[0.0] * (count - outputs)]
    neutral = 0.5 if target.objective == "binary:logistic" else 0.0
    neutral = 1.0 if target.objective in ("count:poisson", "reg:gamma", "reg:tweedie") else neutral
    model = {
        "cats": _encoder(columns),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(count)},
        "iteration_indptr": list(range(0, count + 1, outputs)),
        "tree_info": [index % outputs for index in range(count)],
        "trees": [_tree(part.splits, forest, i, start) for i, start in enumerate(starts)],
    }
    learner = {
        "attributes": {},
        "feature_names": [column.name for column in columns],
        "feature_types": ["float" if column.categories is None else "c" for column in columns],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {
            "base_score": str(neutral),
            "boost_from_average": "0",
            "num_class": str(outputs if outputs > 1 else 0),
            "num_feature": str(len(columns)),
            "num_target": "1",
        },
        "objective": _objective(
            target.objective, outputs, manifest.settings.tweedie_variance_power
        ),
    }
    return {"learner": learner, "version": [3, 1, 0]}


def _objective(name: str, classes: int, power: float) -> dict[str, Any]:
    if name.startswith("multi"):
        return {"name": name, "softmax_multiclass_param": {"num_class": str(classes)}}
    own = {
        "count:poisson": {"poisson_regression_param": {"max_delta_step": "0.7"}},
        "reg:tweedie": {"tweedie_regression_param": {"tweedie_variance_power": str(power)}},
    }
    return {"name": name, **own.get(name, {"reg_loss_param": {"scale_pos_weight": "1"}})}


def _encoder(columns: list[Column]) -> dict[str, Any]:
    names = [[name.encode() for name in column.categories or ()] for column in columns]
    if not any(names):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    return {
        "enc": [
            {
                "offsets": np.cumsum([0, *map(len, words)]).tolist() if words else [],
                "values": np.frombuffer(b"".join(words), np.int8).tolist(),
            }
            for words in names
        ],
        "feature_segments": np.cumsum([0, *map(len, names)]).tolist(),
        "sorted_idx": [
            i for words in names for i in sorted(range(len(words)), key=words.__getitem__)
        ],
    }


def _tree(splits: Splits, forest: Forest, index: int, start: float) -> dict[str, Any]:
    order, parents = [int(forest.root[index])], [_NO_PARENT]
    lefts: list[int] = []
    tests: list[tuple[int, float, bool]] = []  # feature; threshold or leaf; missing goes left
    sets: dict[int, range] = {}
    for place, node in enumerate(order):  # which grows, a level at a time
        if forest.owner[node] == LEAF:
            lefts.append(-1)
            tests.append((0, float(forest.value[node]) + start, False))
            continue
        split, children = forest.split[node], [int(forest.left[node]), int(forest.left[node]) + 1]
        feature, missing = int(splits.feature[split]), bool(splits.missing[split])
        if splits.columns[feature].categories is None:
            tests.append((feature, max(float(as_float32(splits.high[split])), _LOWEST), missing))
        else:  # there, the listed categories go right
            sets[place] = range(int(splits.low[split]), int(splits.high[split]) + 1)
            tests.append((feature, 0.0, not missing))
            children.reverse()
        lefts.append(len(order))
        order += children
        parents += [place, place]
    sizes = [len(listed) for listed in sets.values()]
    return {
        "id": index,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(len(splits.columns)),
            "num_nodes": str(len(order)),
            "size_leaf_vector": "1",
        },
        "parents": parents,
        "left_children": lefts,
        "right_children": [left + (left > 0) for left in lefts],
        "split_indices": [feature for feature, _, _ in tests],
        "split_conditions": [number for _, number, _ in tests],
        "default_left": [int(left) for _, _, left in tests],
        "split_type": [int(place in sets) for place in range(len(order))],
        "categories": [code for listed in sets.values() for code in listed],
        "categories_nodes": list(sets),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
        "base_weights": (forest.value[order] + start).tolist(),
        "loss_changes": forest.gain[order].tolist(),
        "sum_hessian": forest.cover[order].tolist(),
    }
