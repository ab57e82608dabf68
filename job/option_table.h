// The table of a job's options. Each row makes a member of JobConfig, a flag, a key of job files
// and of results, a check, and an entry in checkpoints. It needs a field of the same name in
// JobSpec.
//
//   MILLRACE_OPTION(type, key, default, flags, group, effect, help, .range = ..., ...);
//
// `Option` in options.h explains the columns. Runs of revision 1 resume with these defaults, so
// they never change. The model's are GNNLab's, and services/node/default_rules.cpp chooses better
// ones.

#ifndef MILLRACE_OPTION
#define MILLRACE_OPTION(...)
#endif

MILLRACE_OPTION(Path, dataset, Path(), "", kModel, kNothing,
                "The dataset's folder. A resume compares its contents", .range = {0, kLongestPath},
                .for_predictions = true);
MILLRACE_OPTION(Defaults, defaults, Defaults::kAuto, "--defaults", kModel, kNothing,
                "Choose defaults from the dataset, or take GNNLab's values",
                .default_text = "auto; with --dataset or --root-path, gnnlab");
MILLRACE_OPTION(const ModelType*, model, &kSage, "--model", kModel, kWeights, "The kind of model",
                .architecture = true, .stated = true);
MILLRACE_OPTION(
    Fanout, fanout, Fanout({25, 10}), "--fanout", kModel, kWeights,
    "Neighbours to sample, one number per layer; the last is for the seeds, and -1 takes all",
    .default_text = "chosen", .stated = true);
MILLRACE_OPTION(std::optional<int>, layers, std::nullopt, "--layers", kModel, kNothing,
                "The number of layers, for a job that leaves --fanout to be chosen",
                .range = {1, kMaxLayers}, .default_text = "chosen", .in_results = false);
MILLRACE_OPTION(std::uint64_t, batch_size, 8000, "--batch-size", kModel, kWeights,
                "Examples (seed nodes or links) in a batch", .range = {1, 100'000'000},
                .default_text = "chosen", .stated = true);
MILLRACE_OPTION(std::uint64_t, hidden, 256, "--hidden,--num-hidden", kModel, kWeights,
                "Width of the hidden layers", .range = {1, 65'536}, .default_text = "chosen",
                .architecture = true, .stated = true);
MILLRACE_OPTION(std::uint64_t, epochs, 10, "--epochs,--num-epoch", kModel, kLength,
                "Passes over the training examples", .range = {1, kMaxEpochs},
                .default_text = "chosen", .stated = true);
MILLRACE_OPTION(std::optional<std::uint64_t>, max_steps, std::nullopt, "--max-steps", kModel,
                kLength, "Stop training after this many steps; validation and the test follow",
                .range = {1, kMaxSteps});
MILLRACE_OPTION(double, learning_rate, 0.003, "--lr", kModel, kWeights, "Adam's learning rate",
                .range = kPositive, .default_text = "chosen", .stated = true);
MILLRACE_OPTION(double, dropout, 0.5, "--dropout", kModel, kWeights,
                "Share of hidden activations dropped", .range = kBelowOne, .default_text = "chosen",
                .stated = true);
MILLRACE_OPTION(double, weight_decay, 0, "--weight-decay", kModel, kWeights,
                "L2 penalty, added to the gradient as in torch.optim.Adam", .range = {0, kNoLimit},
                .default_text = "chosen", .stated = true);
MILLRACE_OPTION(std::uint64_t, seed, 0, "--seed", kModel, kWeights,
                "Decides the initial weights, shuffles, samples and dropout", .stated = true);
MILLRACE_OPTION(std::uint64_t, batches_per_step, kUnplaced, "--batches-per-step", kModel, kWeights,
                "Batches whose gradients are averaged in a step", .range = {1, 65'536},
                .default_text = "the trainers on all hosts, or the visible GPUs", .stated = true);
MILLRACE_OPTION(bool, no_eval, false, "--no-eval", kModel, kWeights, "Skip validation and the test",
                .stated = true);
MILLRACE_OPTION(Reduce, aggregation, Reduce::kMean, "--aggregation", kModel, kWeights,
                "How GraphSAGE aggregates a node's neighbours", .needs = kNeedsAggregation,
                .architecture = true);
MILLRACE_OPTION(std::uint64_t, heads, 1, "--heads", kModel, kWeights,
                "GAT's attention heads, which share --hidden", .range = {1, 64},
                .default_text = "4", .needs = kNeedsHeads, .architecture = true);
MILLRACE_OPTION(bool, residual, false, "--residual", kModel, kWeights,
                "Add a hidden layer's input to its output", .needs = kNeedsTwoHiddenLayers,
                .architecture = true);
MILLRACE_OPTION(bool, layer_norm, false, "--layer-norm", kModel, kWeights,
                "Normalise each node's hidden values, or not with =false", .default_text = "chosen",
                .needs = kNeedsHiddenLayer, .architecture = true);
MILLRACE_OPTION(bool, degree_input, false, "--degree-input", kModel, kWeights,
                "Give the model each node's degree, or not with =false", .default_text = "chosen",
                .architecture = true);
MILLRACE_OPTION(bool, no_neighbor_means, false, "--no-neighbor-means", kModel, kWeights,
                "Give a node type without features only its degrees, and not its neighbours' mean");
MILLRACE_OPTION(std::uint64_t, node_embeddings, 0, "--node-embeddings", kModel, kWeights,
                "Width of a learned embedding for each node; 0 learns none",
                .range = {0, kWidestEmbedding}, .default_text = "chosen", .architecture = true);
MILLRACE_OPTION(Embedded, embed, Embedded::kAll, "--embed", kModel, kWeights,
                "The node types that get learned embeddings",
                .default_text = "all, if --node-embeddings is given", .needs = kNeedsEmbeddings);
MILLRACE_OPTION(double, embedding_lr, 0.1, "--embedding-lr", kModel, kWeights,
                "Adagrad's learning rate for the node embeddings", .range = kPositive,
                .default_text = "chosen", .needs = kNeedsEmbeddings);
MILLRACE_OPTION(bool, no_scaling, false, "--no-scaling", kModel, kWeights,
                "Give the model an imported dataset's numbers as they are");
MILLRACE_OPTION(double, input_dropout, 0, "--input-dropout", kModel, kWeights,
                "Share of input features dropped", .range = kBelowOne, .default_text = "chosen");
MILLRACE_OPTION(Path, init_from, Path(), "--init-from", kModel, kWeights,
                "Start from the model of this run or job, with its architecture",
                .range = {0, kLongestPath}, .value_name = "DIR|JOB");

MILLRACE_OPTION(const SamplerType*, sample_type, &kUniform, "--sample-type", kSampling, kWeights,
                "How neighbours are drawn; GNNLab's names work too",
                .default_text =
                    "uniform; with times, recent; with edge weights, weighted_replace; for "
                    "pinsage, random_walk");
MILLRACE_OPTION(std::optional<std::string>, relation_fanout, std::nullopt, "--relation-fanout",
                kSampling, kWeights,
                "Fanouts of single relations, as in cites=15,10,writes=5; 0 leaves one out",
                .range = {0, 8192}, .value_name = "NAME=N,...");
MILLRACE_OPTION(std::uint32_t, num_random_walk, Walks().count, "--num-random-walk", kSampling,
                kWeights, "Random walks from each node", .range = {1, kMostVisits},
                .needs = kNeedsWalks);
MILLRACE_OPTION(std::uint32_t, random_walk_length, Walks().length, "--random-walk-length",
                kSampling, kWeights, "The most steps in a walk", .range = {1, kMostVisits},
                .needs = kNeedsWalks);
MILLRACE_OPTION(double, random_walk_restart_prob, Walks().stop, "--random-walk-restart-prob",
                kSampling, kWeights, "The chance that a walk ends after each step", .range = {0, 1},
                .needs = kNeedsWalks);

MILLRACE_OPTION(
    const Task*, task, nullptr, "--task", kTask, kWeights, "What to learn",
    .default_text = "what the dataset's labels are for; with no labels or node columns, link");
MILLRACE_OPTION(std::optional<std::string>, target, std::nullopt, "--target", kTask, kWeights,
                "The labels of a typed dataset to learn", .range = {0, kLongestName},
                .default_text = "its only target", .value_name = "NAME", .needs = kNeedsLabels);
MILLRACE_OPTION(std::optional<std::string>, relation, std::nullopt, "--relation", kTask, kWeights,
                "The relation of a typed dataset whose links to learn", .range = {0, kLongestName},
                .default_text = "its only relation", .value_name = "NAME", .needs = kNeedsLinks);
MILLRACE_OPTION(std::optional<std::string>, positive, std::nullopt, "--positive", kTask, kWeights,
                "Of two classes, the one to look for", .range = {0, 4096},
                .default_text = "the rarer", .value_name = "CLASS");
MILLRACE_OPTION(bool, timing_only, false, "--timing-only", kTask, kNothing,
                "Use random values for features or labels that the dataset lacks");
MILLRACE_OPTION(std::uint64_t, negatives, 1, "--negatives", kTask, kWeights,
                "Random negative pairs for each true link", .range = {1, 1000},
                .needs = kNeedsLinks);
MILLRACE_OPTION(LinkLoss, loss, LinkLoss::kLogistic, "--loss", kTask, kWeights,
                "The loss for links", .default_text = "chosen", .needs = kNeedsLinks);
MILLRACE_OPTION(std::uint64_t, shared_negatives, 512, "--shared-negatives", kTask, kWeights,
                "Random targets that all of a batch's links share as negatives",
                .range = {1, 65'536}, .default_text = "chosen", .needs = kNeedsSoftmax);
MILLRACE_OPTION(double, temperature, 0.1, "--temperature", kTask, kWeights,
                "What the softmax divides cosines by", .range = {kLeastTemperature, 10},
                .default_text = "chosen", .needs = kNeedsSoftmax);
MILLRACE_OPTION(std::uint64_t, hard_negatives, 0, "--hard-negatives", kTask, kWeights,
                "More negatives for each training link, from near its source", .range = {0, 100},
                .needs = kNeedsLinks);
MILLRACE_OPTION(Shares, edge_split, Shares({0.85, 0.05, 0.1}), "--edge-split", kTask, kWeights,
                "Shares of the links to train, validate and test on",
                .default_text = "0.85,0.05,0.1; with times, 0.7,0.15,0.15", .needs = kNeedsLinks);
MILLRACE_OPTION(bool, pair_features, false, "--pair-features", kTask, kWeights,
                "Score a link by its ends' common neighbours and contacts too, or not with =false",
                .default_text = "chosen", .needs = kNeedsLinks);
MILLRACE_OPTION(std::optional<std::string>, valid_from, std::nullopt, "--valid-from", kTask,
                kWeights, "For links with times, when validation starts", .range = {0, 100},
                .default_text = "by --edge-split", .value_name = "TIME", .needs = kNeedsLinks);
MILLRACE_OPTION(std::optional<std::string>, test_from, std::nullopt, "--test-from", kTask, kWeights,
                "For links with times, when the test starts", .range = {0, 100},
                .default_text = "by --edge-split", .value_name = "TIME", .needs = kNeedsLinks);
MILLRACE_OPTION(bool, ignore_times, false, "--ignore-times", kTask, kWeights,
                "Show every example the whole graph, its future too");
MILLRACE_OPTION(bool, snapshot, false, "--snapshot", kTask, kWeights,
                "Learn links with times as one graph, cut where training ends, or not with =false",
                .default_text = "chosen", .needs = kNeedsLinks);
MILLRACE_OPTION(std::vector<float>, class_weights, {}, "--class-weights", kTask, kWeights,
                "Each class's weight in the loss", .range = {0, 1e9, Range::kAboveLeast});
MILLRACE_OPTION(bool, balance_classes, false, "--balance-classes", kTask, kWeights,
                "Weigh the classes so that they count alike");
MILLRACE_OPTION(std::optional<double>, downsample, std::nullopt, "--downsample", kTask, kWeights,
                "Share of the commonest class that an epoch trains on",
                .range = {0, 1, Range::kAboveLeast}, .default_text = "1");

MILLRACE_OPTION(RateSchedule, lr_schedule, RateSchedule::kConstant, "--lr-schedule", kTraining,
                kWeights, "How the learning rate falls", .default_text = "chosen");
MILLRACE_OPTION(std::uint64_t, warmup_steps, 0, "--warmup-steps", kTraining, kWeights,
                "Steps over which the learning rate first rises", .range = {0, kMaxSteps});
MILLRACE_OPTION(std::optional<double>, clip_norm, std::nullopt, "--clip-norm", kTraining, kWeights,
                "Clip the norm of a step's gradient to this", .range = kPositive);
MILLRACE_OPTION(std::uint64_t, eval_every, 1, "--eval-every", kTraining, kWeights,
                "Epochs between validations", .range = {1, kMaxEpochs}, .default_text = "chosen");
MILLRACE_OPTION(Fanout, eval_fanout, {}, "--eval-fanout", kTraining, kWeights,
                "The fanout for validation, the test and predict; -1 takes all",
                .default_text = "chosen");
MILLRACE_OPTION(std::optional<Metric>, select_metric, std::nullopt, "--select-metric", kTraining,
                kWeights, "The validation metric that chooses the best epoch",
                .default_text = "by the task", .value_name = "NAME");
MILLRACE_OPTION(std::optional<std::uint64_t>, patience, std::nullopt, "--patience", kTraining,
                kNothing, "Stop after this many validations without a new best; 0 never does",
                .range = {0, kMaxEpochs}, .default_text = "chosen");

MILLRACE_OPTION(
    bool, refit, false, "--refit", kTraining, kWeights,
    "After the test, train again on all the splits for the best epoch's steps, or not with =false",
    .default_text = "for links");

MILLRACE_OPTION(int, hosts, 1, "--hosts", kResources, kRounding,
                "For submit, the hosts to run on; the flags below apply to each", .range = {1, 256},
                .stated = true);
MILLRACE_OPTION(int, samplers, kUnplaced, "--samplers,--num-sample-worker", kResources, kNothing,
                "Sampler processes; auto times a few batches", .range = {1, kMaxWorkers},
                .default_text = "auto with GPUs; else 1, and more if needed",
                .value_name = "N|auto");
MILLRACE_OPTION(int, trainers, kUnplaced, "--trainers,--num-train-worker", kResources, kRounding,
                "Trainer processes", .range = {1, kMaxWorkers},
                .default_text = "auto with GPUs; else 1", .value_name = "N|auto");
MILLRACE_OPTION(bool, time_workers, false, "", kResources, kNothing,
                "Time a few batches even on the CPU, as --samplers auto does", .in_results = false);
MILLRACE_OPTION(std::optional<int>, max_samplers, std::nullopt, "--max-samplers", kResources,
                kNothing, "Add samplers up to this many while trainers wait, and retire idle ones",
                .range = {1, kMaxWorkers},
                .default_text = "the free cores and GPUs, unless --samplers is a number");
MILLRACE_OPTION(std::vector<Device>, sampler_devices, {}, "--sampler-devices", kResources, kNothing,
                "cpu, or the samplers' GPUs, as in 0,1");
MILLRACE_OPTION(std::vector<Device>, trainer_devices, {}, "--trainer-devices", kResources,
                kRounding, "cpu, or the trainers' GPUs, as in 2,3");
MILLRACE_OPTION(std::vector<std::uint32_t>, trainer_shares, {}, "--trainer-shares", kResources,
                kRounding, "Each trainer's batches in a step, as in 1,3,3",
                .default_text = "even, or fewer beside a sampler", .in_results = false);
MILLRACE_OPTION(bool, single_gpu, false, "--single-gpu", kResources, kNothing,
                "Sample and train on one GPU", .in_results = false);
MILLRACE_OPTION(int, threads, kUnplaced, "--threads", kResources, kRounding,
                "Threads in each trainer", .range = {1, 1024}, .default_text = "cores / trainers",
                .for_predictions = true);
MILLRACE_OPTION(std::uint64_t, queue_slots, kUnplaced, "--queue-slots", kResources, kNothing,
                "Batches that the queue holds", .range = {1, 4096},
                .default_text = "samplers + 2 x trainers + 1, and spares");
MILLRACE_OPTION(std::optional<std::uint64_t>, slot_bytes, std::nullopt, "--slot-bytes", kResources,
                kNothing, "Size of the queue's slot for one batch, as in 64M",
                .range = {256, kMaxBatchBytes}, .default_text = "the largest batch",
                .value_name = "SIZE");
MILLRACE_OPTION(std::optional<std::uint64_t>, memory_limit_bytes, std::nullopt, "--memory-limit",
                kResources, kNothing, "Plan within this much memory, as in 8G",
                .range = {1, kSizeCeiling}, .value_name = "SIZE", .for_predictions = true);
MILLRACE_OPTION(DeviceChoice, device, DeviceChoice::kAny, "--device", kResources, kNothing,
                "Where to train; auto takes GPUs if there are any", .for_predictions = true,
                .in_results = false);
MILLRACE_OPTION(FeatureStore, feature_store, FeatureStore::kAuto, "--feature-store", kResources,
                kNothing, "Load the features, or map their file; auto loads them if they fit");
MILLRACE_OPTION(std::optional<FeatureType>, feature_dtype, std::nullopt, "--feature-dtype",
                kResources, kWeights, "Type to hold features in", .default_text = "the file's",
                .stated = true);
MILLRACE_OPTION(Precision, precision, Precision::kF32, "--precision", kResources, kRounding,
                "Type of the model's arithmetic; bf16 is faster on GPUs and some CPUs");

MILLRACE_OPTION(const CachePolicy*, cache_policy, nullptr, "--cache-policy", kCache, kNothing,
                "How the feature cache chooses its rows",
                .default_text = kCachePolicies.front().name,
                .value_name = "pre_sample|degree|random");
MILLRACE_OPTION(
    std::optional<double>, cache_percentage, std::nullopt, "--cache-percentage", kCache, kNothing,
    "Share of the rows, from 0 to 1, to cache on each GPU, or on the CPU in memory over "
    "mapped features",
    .range = {.least = 0, .most = 1, .note = ", as in GNNLab: 0.1 is a tenth of the rows"},
    .default_text = "what fits");
MILLRACE_OPTION(std::uint64_t, presample_epochs, 1, "--presample-epochs,--presample-epoch", kCache,
                kNothing, "Epochs that pre_sample samples", .range = {0, 100}, .stated = true);

MILLRACE_OPTION(bool, resume, false, "--resume", kRecovery, kNothing,
                "Go on from the newest checkpoint in --out", .in_results = false);
MILLRACE_OPTION(std::optional<std::uint64_t>, checkpoint_steps, std::nullopt, "--checkpoint-steps",
                kRecovery, kNothing, "Steps between checkpoints", .range = {1, kMaxSteps});
MILLRACE_OPTION(std::optional<double>, checkpoint_seconds, std::nullopt, "--checkpoint-seconds",
                kRecovery, kNothing, "Seconds between checkpoints", .range = kPositive,
                .default_text = "10, or more if they would take 1% of the time");
MILLRACE_OPTION(std::uint64_t, keep_checkpoints, 3, "--keep-checkpoints", kRecovery, kNothing,
                "The newest checkpoints to keep; 0 makes none", .range = {0, 1000}, .stated = true);
MILLRACE_OPTION(std::uint64_t, max_restarts, 10, "--max-restarts", kRecovery, kNothing,
                "Dead or hung workers and lost hosts to recover from", .range = {0, 10'000},
                .stated = true, .for_predictions = true);
MILLRACE_OPTION(double, stall_seconds, 300, "--stall-seconds", kRecovery, kNothing,
                "A worker that makes no progress for this long has hung", .range = {1, kNoLimit},
                .stated = true, .for_predictions = true);
MILLRACE_OPTION(int, min_hosts, 1, "--min-hosts", kRecovery, kNothing,
                "The fewest of --hosts to go on with, after losing some", .stated = true);

MILLRACE_OPTION(Path, out_dir, Path(), "--out", kOutput, kNothing,
                "Folder for the model and results", .range = {0, kLongestPath}, .value_name = "DIR",
                .for_predictions = true);
MILLRACE_OPTION(bool, overwrite, false, "--overwrite", kOutput, kNothing, "Replace a run in --out",
                .in_results = false);
MILLRACE_OPTION(std::string, display_name, {}, "--name", kOutput, kNothing, "A label for the job",
                .range = {0, 100}, .for_predictions = true, .in_results = false);

#undef MILLRACE_OPTION
