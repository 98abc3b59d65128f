import copy
import json

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from appliance.common.boxes import Box, Detection
from appliance.detection.decoders.yolo import YoloDecoder
from appliance.detection.detector import Detector
from tools.average import average_weights
from tools.datasets.stills import read_stills
from tools.evaluation.metrics import EvaluatedImage
from tools.export import export_models
from tools.train import main
from tools.training.batches import BatchDataset
from tools.training.dataset import read_training_data
from tools.training.inference import detect_stills
from tools.training.loop import train_models
from tools.training.loss import compute_yolo_loss
from tools.training.mining import mine_errors
from tools.training.network import ANCHORS, YoloV5, load_network, save_network
from tools.training.pasting import PASTED_INSTANCE
from tools.training.pseudo_labels import select_label_boxes
from tools.training.recipe import Recipe
from tools.training.sampler import VIEW_PROBABILITIES, AugmentingSampler
from tools.training.transformer import TransformerBackbone

DINO = "vit_small_patch14_dinov2.lvd142m"


@pytest.fixture
def coco(tmp_path):
    """A COCO file of 16 images, of which every second one has a bright disc."""
    rng, images, annotations = np.random.default_rng(0), [], []
    for index in range(16):
        image = np.full((120, 150, 3), (50, 60, 90), np.uint8)
        if index % 2:
            x, y = rng.integers(35, 80, 2).tolist()
            cv2.circle(image, (x, y), 24, (255, 255, 255), cv2.FILLED)
            annotations.append({"image_id": index, "bbox": [x - 24, y - 24, 48, 48]})
        cv2.imwrite(str(tmp_path / f"{index}.png"), image)
        cv2.imwrite(str(tmp_path / f"{index}-mask.png"), image[..., 0])
        images.append({"id": index, "file_name": f"{index}.png", "mask": f"{index}-mask.png"})
    (tmp_path / "set.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return tmp_path / "set.json"


def test_minimizing_the_loss_gives_outputs_that_decode_to_the_target():
    outputs = [torch.zeros(1, n, n, 15, requires_grad=True) for n in (16, 8, 4)]
    optimizer = torch.optim.Adam(outputs, 0.05)
    for _ in range(200):
        optimizer.zero_grad()
        compute_yolo_loss(outputs, torch.tensor([[0, 45, 83, 50, 30]]) / 128).backward()
        optimizer.step()
    logits = torch.cat([output.detach().reshape(-1, 5) for output in outputs]).numpy()
    (detection,) = YoloDecoder(128, ANCHORS).decode_logits(logits, Box(0, 0, 128, 128), 0.5)
    assert detection.box.compute_iou(Box(20, 68, 70, 98)) > 0.95


@pytest.fixture
def draw_samples(coco, monkeypatch):
    monkeypatch.setattr("tools.training.sampler.add_artefacts", lambda image, rng: image)
    sampler = AugmentingSampler(read_stills(coco))
    return lambda mosaic, paste: [
        sampler.draw_sample(256, mosaic, paste, np.random.default_rng(seed)) for seed in range(20)
    ]


@pytest.mark.parametrize("view", ["mosaic", *sorted(VIEW_PROBABILITIES.keys() - {"negative_crop"})])
def test_labels_are_transformed_with_the_image(draw_samples, monkeypatch, view):
    monkeypatch.setattr("tools.training.sampler.VIEW_PROBABILITIES", {view: 1.0})
    samples = draw_samples(view == "mosaic", paste=False)
    bright = np.stack([sample.image[..., 0] > 170 for sample in samples])
    labelled = np.stack([sample.instance_map > 0 for sample in samples])
    assert (bright & labelled).sum() / (bright | labelled).sum() > 0.9


def test_pasted_polyp_is_labelled_and_covers_no_other_polyp(draw_samples):
    before, after = draw_samples(False, paste=False), draw_samples(False, paste=True)
    pairs = list(zip(before, after, strict=True))
    changed = np.stack([(a.image != b.image).any(2) for a, b in pairs])
    pasted = np.stack([sample.instance_map == PASTED_INSTANCE for sample in after])
    assert changed[pasted].mean() > 0.9
    assert not changed[np.stack([sample.instance_map > 0 for sample in before])].any()


def test_mining_raises_the_weight_of_false_positives_and_misses(coco):
    negative, positive = read_stills(coco)[:2]
    correct = Detection(Box(*positive.boxes_xyxy[0]), 0.9)
    false = Detection(Box(135, 0, 150, 12), 0.9)
    cases = (negative, []), (positive, [correct]), (negative, [false]), (positive, [])
    images = [EvaluatedImage(*case) for case in (*cases, (positive, [correct, false]))]
    errors = mine_errors(images)
    assert errors.difficulty_weights.tolist() == [1, 1, 4, 2.5, 4]
    assert errors.false_positive_boxes[2] == pytest.approx([0.9, 0, 1, 0.1], abs=0.02)
    assert mine_errors(images, {positive}).false_positive_scores.tolist() == [0, 0, 0.9, 0, 0]


@pytest.mark.parametrize(("second_score", "label_count"), [(0.1, 1), (0.3, 0), (0.6, 2)])
def test_still_with_an_ambiguous_box_gets_no_pseudo_label(second_score, label_count):
    view = [Detection(Box(0, 0, 20, 20), 0.9), Detection(Box(50, 50, 70, 70), second_score)]
    assert len(select_label_boxes([view] * 4)) == label_count


class BrightestCellNetwork(torch.nn.Module):
    """Detects one box, in the brightest cell of the coarsest level."""

    def __init__(self):
        super().__init__()
        self.background = torch.nn.Parameter(torch.tensor([0.0, 0, 0, 0, -20] * 3))

    def forward(self, pixels):
        sides = (pixels.shape[-1] // stride for stride in (8, 16, 32))
        levels = [self.background.repeat(1, side, side, 1) for side in sides]
        brightness = torch.nn.functional.avg_pool2d(pixels.mean(1), 8)
        levels[0].view(-1, 15)[brightness.argmax(), 4] = 5
        return levels


@pytest.mark.parametrize("flip_axes", [(), (0,), (1,), (0, 1)])
def test_detections_on_a_flipped_still_are_in_its_own_coordinates(coco, flip_axes):
    still = read_stills(coco)[1]
    ((detection,),) = detect_stills(BrightestCellNetwork(), [still], 32, flip_axes)
    assert detection.box.centre == pytest.approx(Box(*still.boxes_xyxy[0]).centre, abs=19)


def test_batch_depends_only_on_the_seed_and_the_step(coco):
    recipe = Recipe(train=coco, val=coco, batch=4, sizes="64,96")
    sampler = AugmentingSampler(read_stills(coco))
    batches = [BatchDataset(recipe, sampler, sampler, 0)[step] for step in (*range(12), 0)]
    assert torch.equal(batches[0].images, batches[-1].images)
    assert {batch.images.shape[:2] for batch in batches} == {(5, 64), (5, 96)}
    assert {len(batch.masks) for batch in batches} == {4}


def test_held_out_groups_move_to_the_validation_set(coco):
    data = read_training_data(Recipe(train=coco, val=coco, hold_out="3.png,4.png"))
    assert len(data.training) == 14
    assert [still.group for still in data.validation[16:]] == ["3.png", "4.png"]


def test_students_train_together_from_a_teacher_for_the_requested_steps(coco, tmp_path):
    options = {"train": coco, "val": coco, "backbone": "yolov5n", "size": 64, "batch": 4}
    options |= {"steps": 3, "checks": 1}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    assert main([*arguments, f"--out={tmp_path / 'teacher'}"]) == 0
    options |= {"teacher": tmp_path / "teacher/last.safetensors", "unlabelled": coco.parent}
    recipes = {tmp_path / str(light): Recipe(**options, light=light) for light in (True, False)}
    train_models(recipes)
    assert torch.load(tmp_path / "True/checkpoint.pt")["progress"]["step_count"] == 3
    networks = [load_network(directory / "best.safetensors") for directory in recipes]
    assert [network.heads[0].in_channels for network in networks] == [48, 64]


def test_invalid_option_is_rejected_in_one_line(coco, tmp_path, capsys):
    assert main([f"--train={coco}", f"--val={coco}", "--size=100", f"--out={tmp_path}"]) == 2
    assert capsys.readouterr().err == "invalid recipe: size: Input should be a multiple of 32\n"


def test_averaged_weights_are_the_mean_of_the_runs(coco, tmp_path):
    metadata = {"recipe": Recipe(train=coco, val=coco, backbone="yolov5n").model_dump_json()}
    runs = {tmp_path / f"{name}.safetensors": YoloV5("yolov5n") for name in "ab"}
    for weights, network in runs.items():
        save_network(network, weights, metadata)
    average_weights(list(runs), tmp_path / "mean.safetensors")
    first, second = (network.heads[0].weight for network in runs.values())
    mean = load_network(tmp_path / "mean.safetensors").heads[0].weight
    assert torch.allclose(mean, (first + second) / 2, atol=1e-3)


@pytest.mark.parametrize("size", [224, 96])
def test_export_form_of_the_transformer_equals_timm(size):
    torch.manual_seed(0)
    backbone = TransformerBackbone(DINO, pretrained=False, light=True).eval()
    for name, parameter in backbone.vit.named_parameters():
        if parameter.ndim == 1 or name == "cls_token":  # so that no scale or shift is trivial
            parameter.data.uniform_(-0.7, 0.7)
    if size != 224:  # timm resamples the positions by another filter
        backbone.vit.pos_embed.data[:, 1:] = backbone.vit.pos_embed.data[:, 1:2]
    image, timm_model = torch.randn(2, 3, size, size), copy.deepcopy(backbone.vit)
    timm_model.set_input_size((size, size))
    with torch.no_grad():
        expected = torch.layer_norm(timm_model.forward_features(image)[:, 1:], (384,))
        last = backbone(image)[1][:, 384:].flatten(2).transpose(1, 2)
    assert torch.allclose(last, expected, atol=1e-3)


def test_training_resumes_and_exports_a_loadable_model(coco, tmp_path):
    recipe = {"train": coco, "val": coco, "backbone": "yolov5n", "size": 64, "early_size": 64}
    steps = []
    for checks in (1, 1, 2):
        options = {"batch": 4, "mine": True, "minutes": 0.03 * checks, "checks": checks}
        train_models({tmp_path / "run": Recipe(**recipe, **options)})
        steps.append(torch.load(tmp_path / "run/checkpoint.pt")["progress"]["step_count"])
    assert 0 < steps[0] == steps[1] < steps[2]
    export_models(tmp_path / "run/best.safetensors", tmp_path / "models")
    assert Detector(tmp_path / "models/polyps.onnx").card.backbone == "yolov5n"
    sizes = [(tmp_path / "models" / f"polyps{kind}.onnx").stat().st_size for kind in ("", "-float")]
    assert sizes[0] < sizes[1] / 2.5
