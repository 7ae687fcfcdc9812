"""Write the table of TensorFlow's ops from the registry of the installed TensorFlow.

Usage: python scripts/make_op_table.py
"""

from __future__ import annotations

import gzip

from tensorflow.python.client import pywrap_tf_session

from converter.formats.tensorflow import protos
from converter.formats.tensorflow.op_table import TABLE_FILE


def registered_ops() -> protos.Proto:
    """TensorFlow's ops by name, cut down to the fields that `protos` declares."""
    data = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    ops = protos.OpList.FromString(data)
    ops.DiscardUnknownFields()
    return protos.OpList(op=sorted(ops.op, key=lambda op: op.name))


if __name__ == "__main__":
    import tensorflow  # noqa: F401  Importing it registers the ops.

    table = registered_ops().SerializeToString(deterministic=True)
    TABLE_FILE.write_bytes(gzip.compress(table, mtime=0))
