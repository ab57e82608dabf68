"""List the registers and the stack that ptxas gave Millrace's kernels."""

import argparse
import json
import re
import subprocess
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--figures", type=Path, help="a file to add a line of JSON to")
    args = parser.parse_args()
    listing = subprocess.check_output(
        ["cuobjdump", "--dump-resource-usage", args.program], text=True
    )
    names = subprocess.check_output(["c++filt"], input=listing, text=True)
    found = re.findall(r"Function (.*millrace.*):\n\s*REG:(\d+) STACK:(\d+)", names)
    if not found:
        raise SystemExit(f"error: {args.program} has none of Millrace's kernels.")
    for name, registers, stack in sorted(found, key=lambda row: -int(row[1])):
        short = re.sub(r"millrace::|gpu::|\(anonymous namespace\)::|^void ", "", name)
        print(f"{registers:>4} registers {stack:>5} bytes of stack  {short[:90]}")
    figures = {
        "kernels": len(found),
        "most_registers": max(int(row[1]) for row in found),
        "most_stack_bytes": max(int(row[2]) for row in found),
    }
    print(json.dumps(figures))
    if args.figures:
        with args.figures.open("a") as file:
            print(json.dumps(figures), file=file)


if __name__ == "__main__":
    main()
