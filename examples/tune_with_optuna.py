"""Searches for a job's options with Optuna. Validation chooses, and the test only reports."""

import argparse

import millrace
import optuna


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--epochs", type=int, help="by default, Millrace chooses")
    args = parser.parse_args()

    def validation_loss(trial: optuna.Trial) -> float:
        run = millrace.train(
            args.dataset,
            epochs=args.epochs,
            lr=trial.suggest_float("lr", 1e-3, 3e-2, log=True),
            hidden=trial.suggest_categorical("hidden", [32, 64, 128, 256]),
            dropout=trial.suggest_float("dropout", 0, 0.7),
            progress=False,
        )
        trial.set_user_attr("run", str(run.folder))
        return run.metrics["valid_loss"]

    study = optuna.create_study(direction="minimize", sampler=optuna.samplers.TPESampler(seed=0))
    # A job that fails, as one that diverges does, costs only its trial.
    study.optimize(validation_loss, n_trials=args.trials, catch=RuntimeError)
    print(study.best_params)
    print(millrace.Run(study.best_trial.user_attrs["run"]))


if __name__ == "__main__":
    main()
