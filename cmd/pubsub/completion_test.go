package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestCompletionOffersCommandsFlagsAndValues(t *testing.T) {
	sh := shellAt(t, "")
	for line, want := range map[string]string{
		"co":                    "consume\ncompletion\n",
		"durables ":             "list\nput\ndelete\n",
		"durables put x --max":  "--max-bytes\n--max-failures\n",
		"subscribe a -o ":       "text\njson\npayload\n",
		"subscribe --output=j":  "json\n",
		"subscribe --output = ": "text\njson\npayload\n",
		"publish --file ":       "",
		"completion z":          "zsh\n",
	} {
		sh.run(append([]string{"complete", "--"}, strings.Split(line, " ")...)...).prints(want)
	}
}

func TestEachShellRunsItsCompletionScript(t *testing.T) {
	bin := t.TempDir()
	if err := os.Symlink(must(os.Executable()), filepath.Join(bin, "pubsub")); err != nil {
		t.Fatal(err)
	}
	for name, script := range map[string]string{
		"bash": `eval "$(pubsub completion bash)"; COMP_WORDS=(pubsub durables de x); COMP_CWORD=2; _pubsub pubsub; echo "${COMPREPLY[@]}"`,
		// These builtins work only at an interactive prompt.
		"zsh": `compdef() { :; }; compset() { :; }; compadd() { print ${(P)2}; }
			source <(pubsub completion zsh); words=(pubsub durables de x); CURRENT=3; _pubsub`,
		"fish": `pubsub completion fish | source; complete -C 'pubsub durables de'`,
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") != "true" {
				t.Skip(err)
			}
			cmd := exec.CommandContext(t.Context(), name, "-c", script)
			cmd.Env = append(shellAt(t, "").env, "HOME="+bin, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
			if got, err := cmd.Output(); err != nil || string(got) != "delete\n" {
				t.Errorf("completed to %q, %v", got, err)
			}
		})
	}
}
