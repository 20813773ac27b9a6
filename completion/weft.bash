# shellcheck shell=bash
# Completion of weft, which finds the words itself and quotes them. They come from traced programs,
# so none may pass through compgen -W or eval.

# Hands the line, from its word number $1 on, to that program's own completion.
_weft_command() {
	if ! declare -F _command_offset >/dev/null; then
		compopt -o bashdefault -o default
		return
	fi
	# COMP_WORDS also breaks words at colons and equals signs.
	local rest=$COMP_LINE index words=0
	for ((index = 1; index < COMP_CWORD; index++)); do
		rest=${rest#*"${COMP_WORDS[index - 1]}"}
		[[ $rest == [[:space:]]* ]] && ((++words == $1)) && break
	done
	_command_offset "$index"
}

_weft() {
	local lines row
	COMPREPLY=()
	mapfile -t lines < <("${1/#\~\//$HOME/}" __complete "$COMP_WORDBREAKS" \
		"${COMP_LINE:0:COMP_POINT}" "${COMP_LINE:COMP_POINT}" 2>/dev/null)
	case ${lines[0]-} in
	files) compopt -o default ;;
	folders) compopt -o dirnames ;;
	command) _weft_command "${lines[1]}" ;;
	words)
		for row in "${lines[@]:2}"; do
			COMPREPLY+=("${lines[1]}${row%%$'\t'*}")
		done
		if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *[:/] ]]; then
			compopt -o nospace
		fi
		;;
	esac
}

complete -F _weft weft
