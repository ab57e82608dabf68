# Fish completion for millrace.
function __millrace_offers
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l typed (commandline --current-token --cut-at-cursor)
    command $words[1] __complete $words[2..] "$typed" 2>/dev/null | string match --regex '.+'
end
complete --command millrace --condition '__millrace_offers >/dev/null' --no-files \
    --arguments '(__millrace_offers)'
