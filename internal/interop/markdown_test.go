//go:build interop

package interop_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// A step is one thing that a page has its reader do: run a command, or save a file.
type step struct {
	line     int // of its block
	text     string
	file     string // where to save the text, if it is not a command
	setup    bool   // from a comment, and so run whatever it is
	mustFail bool
}

var directiveOrBlock = regexp.MustCompile("(?ms)^ *<!-- *(setup|file|fails|skip)\\b:?(.*?)-->|^( *)```(\\w*)[^\\n]*\\n(.*?)^ *```")

// readSteps finds the steps of a page. The comments that steer it are described
// in docs/languages.md.
func readSteps(page string) (steps []step, err error) {
	page = strings.ReplaceAll(page, "\r\n", "\n")
	directives := map[string]string{}
	for _, at := range directiveOrBlock.FindAllStringSubmatchIndex(page, -1) {
		group := func(n int) string { return page[max(at[2*n], 0):max(at[2*n+1], 0)] }
		line := 1 + strings.Count(page[:at[0]], "\n")
		switch name, value := group(1), strings.TrimSpace(group(2)); {
		case name != "" && value == "":
			return nil, fmt.Errorf("line %d: %q needs a value or a reason", line, name)
		case name == "setup":
			for _, command := range splitCommands(value+"\n", false) {
				steps = append(steps, step{line: line, text: command, setup: true})
			}
			continue
		case name != "":
			directives[name] = value
			continue
		}

		language := group(4)
		body := strings.ReplaceAll("\n"+group(5), "\n"+group(3), "\n")[1:]
		switch {
		case directives["skip"] != "":
		case directives["file"] != "":
			steps = append(steps, step{line: line, text: body, file: directives["file"]})
		case language == "sh" || language == "bash" || language == "shell" || language == "console":
			commands := splitCommands(body, language == "console")
			for i, command := range commands {
				steps = append(steps, step{line: line, text: command, mustFail: directives["fails"] != "" && i == len(commands)-1})
			}
		}
		clear(directives)
	}
	return steps, nil
}

// splitCommands cuts a script wherever bash finds it complete. With prompts, a
// command starts at "$ " and the other lines are output.
func splitCommands(script string, prompts bool) (commands []string) {
	var command string
	for line := range strings.Lines(script) {
		if command == "" {
			var prompted bool
			line, prompted = strings.CutPrefix(strings.TrimLeft(line, " \t\n"), "$ ")
			if line == "" || line[0] == '#' || prompts && !prompted {
				continue
			}
		}
		command += line
		// An unfinished here-document is only a warning.
		complaint, err := exec.Command("bash", "-n", "-c", command).CombinedOutput()
		if err == nil && len(complaint) == 0 && !strings.HasSuffix(command, "\\\n") {
			commands, command = append(commands, command), ""
		}
	}
	if command != "" {
		commands = append(commands, command) // running it reports what is wrong
	}
	return commands
}
