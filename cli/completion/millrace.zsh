#compdef millrace
local -a offers
offers=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
offers=(${offers/$'\t'/:})
_describe millrace offers || { compset -P '--*='; _files }
