#include "cli/model_flags.h"

#include "cli/spec_group.h"

namespace millrace {

void add_model_flags(CLI::App& command, v1::JobSpec& spec) {
  const SpecGroup model{&command, &spec, "Model"};
  model.word("--aggregation", &Spec::mutable_aggregation, "mean|sum|max",
             "How GraphSAGE joins a node's neighbours [mean]");
  model.number("--heads", &Spec::set_heads, "GAT's heads, which share --hidden [4]");
  model.toggle("--residual", &Spec::set_residual, "Add a hidden layer's input to its output");
  model.toggle("--layer-norm", &Spec::set_layer_norm,
               "Normalise each node's hidden values, or not with =false [chosen]");
  model.toggle("--degree-input", &Spec::set_degree_input,
               "Give the model each node's degree, or not with =false [chosen]");
  model.flag("--no-scaling", &Spec::set_no_scaling,
             "Give the model an imported dataset's numbers as they are");
  model.number("--input-dropout", &Spec::set_input_dropout, "Share of features dropped [chosen]");
  command
      .add_option("--init-from", *spec.mutable_init_from(),
                  "Start from the model of this run or job, with its architecture")
      ->type_name("DIR|JOB")
      ->group(model.title);

  const SpecGroup sampling{&command, &spec, "Sampling"};
  sampling.word("--sample-type", &Spec::mutable_sample_type,
                "uniform|uniform_replace|weighted|weighted_replace|random_walk|labor",
                "How neighbours are drawn; GNNLab's names work too [uniform; with edge weights, "
                "weighted_replace; for pinsage, random_walk]");
  sampling.number("--num-random-walk", &Spec::set_num_random_walk, "Walks from each node [4]");
  sampling.number("--random-walk-length", &Spec::set_random_walk_length,
                  "The most steps in a walk [3]");
  sampling.number("--random-walk-restart-prob", &Spec::set_random_walk_restart_prob,
                  "The chance that a walk ends after each step [0.5]");

  const SpecGroup task{&command, &spec, "Task"};
  task.word("--task", &Spec::mutable_task, "classification|multilabel|regression|link",
            "What to learn [what the dataset's labels are for]");
  command
      .add_option_function<std::string>(
          "--positive", [&spec](const std::string& name) { spec.set_positive(name); },
          "Of two classes, the one to look for [the rarer]")
      ->type_name("CLASS")
      ->group(task.title);
  task.flag("--timing-only", &Spec::set_timing_only,
            "Use random values for features or labels that the dataset lacks");
  task.number("--negatives", &Spec::set_negatives, "Random pairs for each true link [1]");
  task.numbers("--edge-split", spec.mutable_edge_split(),
               "Shares of the links to train, validate and test on [0.85,0.05,0.1]");
  task.numbers("--class-weights", spec.mutable_class_weights(), "Each class's weight in the loss");
  task.flag("--balance-classes", &Spec::set_balance_classes,
            "Weigh the classes so that they count alike");
  task.number("--downsample", &Spec::set_downsample,
              "Share of the commonest class that an epoch trains on [1]");

  const SpecGroup training{&command, &spec, "Training"};
  training.word("--lr-schedule", &Spec::mutable_lr_schedule, "constant|cosine|linear",
                "How the learning rate falls [chosen]");
  training.number("--warmup-steps", &Spec::set_warmup_steps, "Steps over which it first rises [0]");
  training.number("--clip-norm", &Spec::set_clip_norm, "The longest that a step's gradient may be");
  training.number("--eval-every", &Spec::set_eval_every, "Epochs between validations [chosen]");
  training.numbers("--eval-fanout", spec.mutable_eval_fanout(),
                   "For validation and the test; -1 takes all [chosen]");
  training.word(
      "--select-metric", &Spec::mutable_select_metric, "NAME",
      "What makes an epoch the best, as in pr_auc [accuracy, roc_auc or rmse, by the task]");
  training.number("--patience", &Spec::set_patience,
                  "Stop after this many validations without a new best; 0 never does [chosen]");
}

}  // namespace millrace
