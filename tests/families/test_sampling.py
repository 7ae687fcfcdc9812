import numpy as np
import pytest

from tests.families.cases import fixed, floats, ints, normal, onnx_op, tf_op, uniform
from tests.families.routes import assert_runs, load, table

BOXES = floats([0, 0, 1, 1], [0.8, 0.1, 0.3, 0.7], [-0.2, 0.4, 0.6, 1.3])
WARPS = floats(
    [0.9, 0.4, -7.3, -0.5, 1.2, 1.1, 0.01, 0.02], [2.1, 0.1, 3.2, 0.3, -2.3, 0.4, 0, 0]
)
REGIONS = floats([0.3, 1.2, 6.1, 4.4], [-3.1, 2.2, 3.3, 11.4], [2.2, 2.1, 2.6, 2.3])
SIZE = fixed([4, 7], "int32")
OWNERS = np.array([1, 0, 1])


def crop(images, boxes, size=SIZE, owners=OWNERS, **attributes):
    return tf_op("CropAndResize", images, boxes, np.int32(owners), size, **attributes)


def warp(images, transforms, **attributes):
    fill = fixed(3.5, "float32")
    case = tf_op(
        "ImageProjectiveTransformV3", images, transforms, SIZE, fill, **attributes
    )
    # The gradient is TensorFlow's, which is only an approximation.
    return case.but(skip="differences")


def flow(mode, edges, align_corners):
    operands = normal(2, 2, 4, 3), uniform(2, 3, 5, 2, low=-3, high=3)
    return onnx_op(
        "GridSample",
        *operands,
        mode=mode,
        padding_mode=edges,
        align_corners=align_corners,
    )


CASES = [
    crop(normal(2, 5, 6, 2), BOXES, extrapolation_value=2.5),
    crop(normal(2, 5, 7, 2), fixed(BOXES), method="nearest"),
    crop(normal(2, 5, 6, 2), BOXES[:0], owners=[]),
    crop(normal(1, 5, 6, 2), BOXES).but(fails=True),
    crop(normal(2, 5, 6, 2), BOXES * np.nan).but(fails=True),
    warp(normal(2, 5, 4, 2), fixed(WARPS), interpolation="NEAREST", fill_mode="WRAP"),
    warp(
        normal(2, 5, 4, 2), fixed(WARPS), interpolation="BILINEAR", fill_mode="REFLECT"
    ),
    tf_op(
        "ImageProjectiveTransformV2",
        normal(2, 5, 4, 1),
        fixed(WARPS),
        SIZE,
        interpolation="BILINEAR",
    ).but(skip="differences"),
    flow("nearest", "border", 0),
    flow("linear", "zeros", 1),
    onnx_op(
        "GridSample", normal(1, 2, 3, 3), normal(1, 2, 2, 2), mode="bicubic", opset=16
    ),
    onnx_op(
        "GridSample",
        normal(1, 2, 3, 1, 4),
        normal(1, 2, 3, 2, 3),
        padding_mode="reflection",
    ),
    onnx_op("AffineGrid", normal(2, 2, 3), fixed([2, 1, 3, 4])),
    onnx_op("AffineGrid", normal(1, 3, 4), fixed([1, 1, 2, 3, 4]), align_corners=1),
    onnx_op(
        "RoiAlign", normal(2, 2, 6, 7), REGIONS, OWNERS, output_height=2, output_width=3
    ),
    onnx_op(
        "RoiAlign",
        normal(2, 2, 6, 7),
        REGIONS,
        OWNERS,
        sampling_ratio=2,
        spatial_scale=0.5,
        opset=10,
    ),
    onnx_op(
        "RoiAlign", normal(2, 2, 6, 7), REGIONS, OWNERS, mode="max", output_width=2
    ),
    onnx_op("RoiAlign", normal(2, 2, 6, 7), REGIONS[:0], OWNERS[:0]),
    onnx_op("RoiAlign", normal(1, 2, 6, 7), REGIONS, OWNERS).but(fails=True),
    onnx_op(
        "MaxRoiPool",
        normal(2, 2, 6, 7),
        fixed(np.column_stack([OWNERS, REGIONS]), "float32"),
        pooled_shape=[3, 2],
        spatial_scale=0.9,
    ),
]

test_case = table(CASES)


@pytest.mark.parametrize("method", ["NEAREST", "BILINEAR"])
@pytest.mark.parametrize("edges", ["CONSTANT", "NEAREST", "REFLECT", "WRAP"])
def test_warps_at_each_kind_of_edge(method, edges):
    case = warp(normal(2, 5, 4, 2), WARPS, interpolation=method, fill_mode=edges)
    assert_runs(case, load(case))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("edges", ["zeros", "border", "reflection"])
def test_flows_at_each_kind_of_edge(mode, edges, align_corners):
    case = flow(mode, edges, align_corners)
    assert_runs(case, load(case))


@pytest.mark.parametrize(
    "case",
    [
        crop(ints(2, 5, 6, 1, low=0, dtype="uint8"), BOXES, np.int32([1, 3])),
        warp(
            ints(2, 5, 4, 1, low=0, dtype="uint8"), WARPS[1:], interpolation="NEAREST"
        ),
        warp(
            ints(1, 5, 4, 1),
            floats([1, 0, 0.5, 0, 1, 0, -0.5, 0]),
            interpolation="BILINEAR",
        ),
        onnx_op(
            "GridSample",
            normal(1, 1, 3, 4, dtype="float64"),
            normal(1, 2, 3, 2, dtype="float64"),
        ),
        onnx_op(
            "RoiAlign",
            normal(2, 2, 6, 7),
            REGIONS[:, ::-1] * np.float32([1, 1, 1, 0]),
            OWNERS,
        ),
    ],
)
def test_other_dtypes_and_degenerate_shapes(case):
    assert_runs(case, load(case))
