"""Score calibration, so that a threshold means the same for every model."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from appliance.detection.decoders.yolo import BOX_FIELD_COUNT
from appliance.detection.model_card import ScoreThresholds
from tools.evaluation.metrics import EvaluatedImage
from tools.training.network import YoloV5

# Fixed probabilities. A quantile of the negatives' scores would depend on very few of them.
THRESHOLDS = ScoreThresholds(sensitive=0.25, balanced=0.5, quiet=0.75, confident=0.85)
SLOPE_RANGE = 0.5, 3.0  # a small sample could fit any slope, even a negative one


def fit_platt_scaling(images: Sequence[EvaluatedImage]) -> tuple[float, float]:
    """Return the slope and shift of the logit that calibrate the scores on `images`.

    After scaling, a frame's best score is the probability that its box is on a polyp.
    """
    best = [
        (image.detections[0].score, image.best_overlaps_polyp)
        for image in images
        if image.detections
    ]
    scores, labels = torch.tensor(best, dtype=torch.float64).reshape(-1, 2).T
    identity = torch.tensor([1.0, 0.0], dtype=torch.float64)
    fitted = identity.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([fitted], max_iter=100, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = fitted[0].clamp(*SLOPE_RANGE) * scores.logit(1e-4) + fitted[1]
        cross_entropy = functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        torch.autograd.backward(total := cross_entropy + (fitted - identity).square().sum() / 2)
        return total

    optimizer.step(compute_loss)  # type: ignore[no-untyped-call]
    return fitted[0].clamp(*SLOPE_RANGE).item(), fitted[1].item()


@torch.no_grad()
def scale_scores(network: YoloV5, slope: float, shift: float) -> None:
    """Fold `slope` and `shift` into the objectness weights of `network`, in place."""
    for head in network.heads:
        weight, bias = (
            tensor[BOX_FIELD_COUNT - 1 :: BOX_FIELD_COUNT] for tensor in head.parameters()
        )
        weight *= slope
        bias.mul_(slope).add_(shift)
