"""Average the weights of training runs that started from the same weights."""

import argparse
from pathlib import Path

from tools.training.network import load_network, save_network
from tools.training.recipe import read_recipe


def average_weights(weight_files: list[Path], output_path: Path) -> None:
    """Write the element-wise mean of the networks in `weight_files` to `output_path`."""
    networks = [load_network(weights) for weights in weight_files]
    states = [network.state_dict() for network in networks]
    mean_state = {name: sum(state[name] for state in states) / len(states) for name in states[0]}
    networks[0].load_state_dict(mean_state)
    save_network(
        networks[0], output_path, {"recipe": read_recipe(weight_files[0]).model_dump_json()}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help=".safetensors files from tools.train")
    parser.add_argument("--out", type=Path, required=True, help="the .safetensors file to write")
    arguments = parser.parse_args()
    average_weights(arguments.runs, arguments.out)
