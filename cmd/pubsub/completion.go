package main

import (
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Each script asks `pubsub complete` about the words up to the cursor, and offers
// files if it has no answer.
var completionScripts = map[string]string{
	"bash": `_pubsub() {
	COMPREPLY=($("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _pubsub pubsub
`,
	"zsh": `#compdef pubsub
_pubsub() {
	local -a found=($("$words[1]" complete -- "${(@)words[2,CURRENT]}" 2>/dev/null))
	compset -P '--*='
	if (($#found)); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _pubsub ]]; then _pubsub; else compdef _pubsub pubsub; fi
`,
	"fish": `function __pubsub_complete
	set -l words (commandline -opc)
	set -l word (commandline -ct)
	set -l flag (string match -r -- '^--[^=]*=' "$word")
	set -l found ($words[1] complete -- $words[2..] "$word" 2>/dev/null)
	if set -q found[1]
		printf '%s\n' "$flag"$found
	else
		__fish_complete_path "$word"
	end
end
complete -c pubsub -f -a '(__pubsub_complete)'
`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (completionCommand) Help() string {
	return "Load it from the shell's start-up file:\n\n" +
		"\tsource <(pubsub completion bash)\n\tsource <(pubsub completion zsh)\n\tpubsub completion fish | source"
}

func (cmd *completionCommand) Run() error {
	_, err := os.Stdout.WriteString(completionScripts[cmd.Shell])
	return err
}

type completeCommand struct {
	Words []string `arg:"" sep:"none" help:"The words after the program's name; the last is the one to complete."`
}

func (cmd *completeCommand) Run(parsed *kong.Context) error {
	// Bash makes three words of --flag=value, and the other shells one.
	var words []string
	for _, word := range cmd.Words {
		if flag, value, ok := strings.Cut(word, "="); ok && (flag == "" || strings.HasPrefix(flag, "--")) {
			words = append(words, flag, value)
		} else {
			words = append(words, word)
		}
	}
	partial := words[len(words)-1]
	before := slices.DeleteFunc(words[:len(words)-1], func(word string) bool { return word == "" })

	out := newPrinter(formatText)
	for _, candidate := range candidates(parsed.Model.Node, before, partial) {
		if candidate != "" && strings.HasPrefix(candidate, partial) {
			out.row(candidate)
		}
	}
	return out.flush()
}

// candidates returns the commands, flags or values that may follow the words before.
func candidates(node *kong.Node, before []string, partial string) (found []string) {
	last := ""
	for _, word := range before {
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
			node = node.Children[i]
		}
		last = word
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if !flag.IsBool() && (last == "--"+flag.Name || last == "-"+string(flag.Short)) {
			return flag.EnumSlice()
		}
		if strings.HasPrefix(partial, "-") {
			found = append(found, "--"+flag.Name)
		}
	}
	for _, child := range node.Children {
		if !child.Hidden {
			found = append(found, child.Name)
		}
	}
	for _, argument := range node.Positional {
		found = append(found, argument.EnumSlice()...)
	}
	return found
}
