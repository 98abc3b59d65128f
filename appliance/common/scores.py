"""The combination of the two networks' scores, for still images and for tracks alike."""

VERIFIER_WEIGHT = 0.7


def fuse_scores(proposer_score: float, verifier_score: float) -> float:
    """Return the probability of a lesion, given `proposer_score` and `verifier_score`."""
    return VERIFIER_WEIGHT * verifier_score + (1 - VERIFIER_WEIGHT) * proposer_score
