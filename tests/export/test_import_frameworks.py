"""timm, Hugging Face and torchvision models against their own implementations."""

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import save_file

from support.builder import builds
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import resize
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_export.exporter import export_bundle
from trapline_export.half import in_half
from trapline_export.importing.labels import kind_table
from trapline_export.stage import golden_picture
from trapline_export.writer import StageDraft

MOBILENET = "mobilenetv4_conv_small.e2400_r224_in1k"


def rows(labels, found):
    """A detector's own answer, as [kind, score, *corners], without classes that are no kind."""
    kinds = kind_table(labels)[found["labels"].numpy()].reshape(-1, 3)
    corners = found["boxes"].numpy() / [640, 480, 640, 480]
    return np.c_[kinds.argmax(1) + 1, found["scores"].numpy(), corners][kinds.any(1)]


@torch.no_grad()
def hugging_face_boxes(name, frames):
    prepare = transformers.AutoImageProcessor.from_pretrained(name)
    model = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()
    labels = [model.config.id2label[index] for index in range(model.config.num_labels)]
    source = {}
    for path in frames.rglob("*.png"):
        output = model(**prepare(Image.open(path), return_tensors="pt"))
        [found] = prepare.post_process_object_detection(output, 0.05, [(480, 640)])
        source[str(path)] = rows(labels, found)
    return source


def test_detr_resnet_50(imported, same_boxes, frames, tmp_path):
    bundle = imported("hf:facebook/detr-resnet-50")
    assert bundle.manifest.stages.localizer.input_sizes[0] == (1066, 800)
    same_boxes(bundle, hugging_face_boxes("facebook/detr-resnet-50", frames), 0.7, tolerance=0.03)
    assert builds(export_bundle(bundle, "jetson", tmp_path / "jetson")[0], "localizer")


def test_an_rt_detr_from_a_folder(imported, same_boxes, frames, tmp_path):
    torch.manual_seed(0)
    backbone = transformers.RTDetrResNetConfig(
        hidden_sizes=[16, 32, 64, 128], depths=[1] * 4, embedding_size=16, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[32, 64, 128],
        decoder_layers=1,
        num_queries=20,
        initializer_range=0.05,
        id2label={0: "animal", 1: "person", 2: "vehicle"},
    )
    transformers.RTDetrForObjectDetection(config).save_pretrained(tmp_path / "mine")
    transformers.RTDetrImageProcessor(size={"height": 480, "width": 640}).save_pretrained(
        tmp_path / "mine"
    )
    source = hugging_face_boxes(tmp_path / "mine", frames)
    cut = max(float(found[:, 1].min()) for found in source.values())  # it lists only its best 20
    same_boxes(imported(f"hf:{tmp_path}/mine"), source, cut)


def test_a_timm_classifier_gives_the_same_scores(imported, frames, tmp_path):
    bundle = imported(f"timm:{MOBILENET}")
    stage, taxa = bundle.manifest.stages.labeler, bundle.manifest.taxa
    crops = np.stack([Image.open(path).resize((224, 224)) for path in frames.rglob("*.png")])
    network = timm.create_model(MOBILENET, pretrained=True).eval()
    prepare = timm.data.create_transform(224, crop_pct=1.0)
    with torch.no_grad():
        theirs = network(torch.stack([prepare(Image.fromarray(crop)) for crop in crops])).softmax(1)
    ours = OnnxRunner(bundle.folder / stage.graphs.cpu.model).run(crops)["scores"]
    assert ours == pytest.approx(theirs.numpy(), abs=1e-4)
    assert (taxa[stage.classes[386]].name, stage.classes[859]) == (
        "African elephant",
        0,
    )  # a toaster
    assert stage.licence == "apache-2.0"

    half = in_half(StageDraft.of(bundle, "labeler").graphs["master"][0])
    assert OnnxRunner(half.SerializeToString()).run(crops)["scores"] == pytest.approx(
        ours, abs=0.02
    )
    assert builds(export_bundle(bundle, "jetson", tmp_path / "jetson")[0], "labeler")


def test_a_users_timm_weights_become_a_gate(imported, run, frames, tmp_path):
    network = timm.create_model(MOBILENET, num_classes=3)
    network.classifier.weight.data.zero_()
    network.classifier.bias.data = torch.tensor([0.2, 0.3, 0.5]).log()
    save_file(network.state_dict(), weights := tmp_path / "mine.safetensors")
    bundle = imported(f"timm:{MOBILENET}", weights=weights, labels="empty,fox,deer", stage="wic")
    assert run(frames, bundle=bundle.folder).images["0/frame.png"]["detections"][0]["conf"] == 0.8
    with pytest.raises(TraplineError, match="a label list of 2"):
        imported(f"timm:{MOBILENET}", weights=weights, labels="fox,deer")


def test_faster_r_cnn_runs_on_the_cpu_and_is_refused_for_a_jetson(
    imported, same_boxes, frames, tmp_path
):
    torch.manual_seed(0)
    name, labels = "fasterrcnn_mobilenet_v3_large_320_fpn", ["background", "deer", "person"]
    network = torchvision.models.get_model(name, weights_backbone=None, num_classes=3)
    paths = sorted(frames.rglob("*.png"))
    pictures = [torchvision.transforms.functional.to_tensor(Image.open(path)) for path in paths]
    with torch.no_grad():
        for layer in network.modules():  # fits its batch norms, so that it responds to pictures
            layer.momentum = 1.0
        batch = network.eval().transform(pictures)[0].tensors
        network.backbone.train()(batch)
        source = {
            str(p): rows(labels, network.eval()([x])[0])
            for p, x in zip(paths, pictures, strict=True)
        }
    torch.save(network.state_dict(), weights := tmp_path / "mine.pth")

    bundle = imported(
        f"torchvision:{name}", weights=weights, labels=",".join(labels), size="640x480"
    )
    same_boxes(bundle, source, 0.3)
    with pytest.raises(TraplineError, match="uses If, NonZero"):
        export_bundle(bundle, "jetson", tmp_path / "jetson")


class Trap:
    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("as_weights", [False, True])
def test_an_unknown_pickle_is_never_opened(imported, tmp_path, as_weights):
    (trap := Trap()).path = str(tmp_path / "sprung")
    torch.save({"model": trap}, model := tmp_path / "model.pt")
    options = {"weights": model, "labels": "a,b"} if as_weights else {}
    with pytest.raises(TraplineError, match=r"pickle|more than tensors"):
        imported(f"timm:{MOBILENET}" if as_weights else model, **options)
    assert not (tmp_path / "sprung").exists()


@torch.no_grad()
@pytest.mark.parametrize("model", ["hf:facebook/dinov2-small", f"timm:{MOBILENET}"])
def test_an_embedder_gives_its_own_vector_and_builds(imported, model, tmp_path):
    bundle = imported(model, stage="embedder")
    stage = bundle.manifest.stages.embedder
    pixels = resize(golden_picture(), stage.input_sizes[0])
    scaled = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    images = torch.from_numpy(scaled).float().permute(2, 0, 1)[None]
    if model.startswith("hf:"):
        [own] = transformers.AutoModel.from_pretrained(model[3:])(images).pooler_output
    else:
        [own] = timm.create_model(MOBILENET, pretrained=True, num_classes=0).eval()(images)
    [ours] = OnnxRunner(bundle.folder / stage.graphs.cpu.model).run(pixels[None])["scores"]
    assert ours == pytest.approx((own / own.norm()).numpy(), abs=1e-4)
    assert stage.threshold == 1
    jetson, _ = export_bundle(bundle, "jetson", tmp_path / "jetson")
    assert jetson.manifest.stages.embedder.space == stage.space
    assert builds(jetson, "embedder")
