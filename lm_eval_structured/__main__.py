"""The entry point for launchers that take a module: `accelerate launch -m lm_eval_structured meta-tune ...`."""

from lm_eval_structured.cli import main

if __name__ == "__main__":
    main()
