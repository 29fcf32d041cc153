"""The commands `mr-slam place query` and `evaluate`."""

import json
from argparse import Namespace
from dataclasses import asdict

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.codes import code_similarities
from mr_slam_descriptors.learning.place.model_file import load_model
from mr_slam_descriptors.learning.place.options import Cropping
from mr_slam_descriptors.learning.place.photos import Photos
from mr_slam_descriptors.learning.place.retrieval import ensemble, probabilities
from mr_slam_descriptors.learning.place.scoring import right_answers, score
from mr_slam_descriptors.learning.place.sources.folders import read_observation
from mr_slam_descriptors.learning.place.sources.naming import read_domains, read_source


def query(arguments: Namespace) -> int:
    """Print the most probable classes of the reference for each observation."""
    reference, _ = read_source(arguments.reference, arguments.calibration)
    queries = Photos.joined([read_observation(path) for path in arguments.observations])
    classes, answers = np.unique(reference.labels), {}
    rows = _probabilities(arguments, reference, queries)
    for name, row in zip(np.unique(queries.observations), rows, strict=True):
        likeliest = np.argsort(-row, kind="stable")[: arguments.top]
        answers[name] = [{"class": classes[i], "probability": float(row[i])} for i in likeliest]
    if arguments.json:
        print(json.dumps(answers))
    else:
        for name in map(str, arguments.observations):
            guesses = (f"{each['class']} ({each['probability']:.3f})" for each in answers[name])
            print(f"{name}: {', '.join(guesses)}")
    return 0


def evaluate(arguments: Namespace) -> int:
    """Print the recall and MRR of a model, or of an ensemble, on a reference and its queries."""
    if arguments.codes and len(arguments.model) > 1:
        raise InputError("a robot runs one model, so --codes takes one --model")
    domains = read_domains(arguments.reference, arguments.queries, arguments.calibration)
    right = right_answers(domains, arguments.tolerance)
    if arguments.codes:
        (member,) = ensemble([load_model(*arguments.model)])
        scores = score(code_similarities(member, domains.reference, domains.queries), right)
    else:
        scores = score(_probabilities(arguments, domains.reference, domains.queries), right)
    if arguments.json:
        print(json.dumps(asdict(scores)))
    else:
        print(
            f"Recall@1 {scores.recall_at_1:.3f}, recall@5 {scores.recall_at_5:.3f}, "
            f"MRR {scores.mrr:.3f}, over {scores.queries:,} queries and {scores.classes:,} classes"
        )
        if scores.unanswerable:
            print(f"{scores.unanswerable:,} queries missed as their place is not in the reference")
    return 0


def _probabilities(arguments: Namespace, reference: Photos, queries: Photos) -> np.ndarray:
    members = ensemble([load_model(path) for path in arguments.model])
    cropping = Cropping(arguments.reference_crops, arguments.query_crops)
    return probabilities(members, reference, queries, cropping)
