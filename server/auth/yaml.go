package auth

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file reads YAML strictly. Its errors give a line and quote nothing from
// the file, since a token can be pasted anywhere and errors reach the log.

// errorAt returns an error for Parse to put the file's name before.
func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%d: %w", line, fmt.Errorf(format, args...))
}

const adviceToQuote = `YAML reads a leading *, & or ! as an alias, anchor or tag; quote the value, as in "*"`

// readDocument returns the root of the only document in data.
func readDocument(data []byte) (*yaml.Node, error) {
	roots, err := decodeDocuments(data)
	switch {
	case err != nil:
		number, line := lineOfFailure(data, err)
		return nil, errorAt(number, "%s", describeFailure(data, line, err))
	case len(roots) == 0:
		return nil, errorAt(1, "the file is empty; add a user with `pubsub token`, or write [] to admit nobody")
	case len(roots) > 1:
		return nil, errorAt(roots[1].Line, "a second YAML document starts here; remove the --- before it")
	}
	return roots[0], checkPlain(roots[0])
}

// decodeDocuments leaves out empty documents, such as one after a final "---".
func decodeDocuments(data []byte) (roots []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
}

// lineOfFailure finds the first line by which data fails as the whole of it
// does. The library gives some failures no line, and others that of the
// enclosing list.
func lineOfFailure(data []byte, failure error) (number int, line []byte) {
	lines := slices.Collect(bytes.Lines(data))
	i := sort.Search(len(lines)-1, func(last int) bool {
		_, err := decodeDocuments(bytes.Join(lines[:last+1], nil))
		return err != nil && err.Error() == failure.Error()
	})
	return i + 1, lines[i]
}

var failurePreamble = regexp.MustCompile(`^yaml: (line \d+: )?`)

func describeFailure(data, line []byte, err error) string {
	problem := failurePreamble.ReplaceAllString(err.Error(), "")
	// An unknown anchor is the one failure for which the library quotes its input.
	if strings.HasPrefix(problem, "unknown anchor") || strings.Contains(problem, "expected alphabetic or numeric") {
		return adviceToQuote
	}
	switch text := bytes.TrimLeft(line, " "); {
	case bytes.HasPrefix(text, []byte("\t")):
		problem += " (the line is indented with a tab; YAML takes only spaces)"
	case bytes.HasPrefix(text, []byte("```")):
		problem += " (the line is a Markdown code fence; remove it)"
	}
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); found {
		problem += fmt.Sprintf(" (line %d has a no-break space, which YAML does not read as a space)", 1+bytes.Count(before, []byte("\n")))
	}
	return "not valid YAML: " + problem
}

// checkPlain refuses the YAML features that silently change what a value says:
// "!not secret" would grant secret. An alias cannot come without an anchor.
func checkPlain(node *yaml.Node) error {
	if node.Anchor != "" || node.Style&yaml.TaggedStyle != 0 {
		return errorAt(node.Line, adviceToQuote)
	}
	for _, child := range node.Content {
		if err := checkPlain(child); err != nil {
			return err
		}
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// readFields returns the values of a mapping that may have only the given keys.
func readFields(node *yaml.Node, keys []string) (map[string]*yaml.Node, error) {
	known := strings.Join(keys, ", ")
	if node.Kind != yaml.MappingNode {
		return nil, errorAt(node.Line, "want `key: value` pairs; the keys are %s", known)
	}
	fields := make(map[string]*yaml.Node)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if !slices.Contains(keys, key.Value) {
			return nil, errorAt(key.Line, "unknown key; the keys are %s", known)
		}
		if fields[key.Value] != nil {
			return nil, errorAt(key.Line, "%s is given twice; is a `-` missing before a new user?", key.Value)
		}
		fields[key.Value] = value
	}
	return fields, nil
}

// readText returns a single value as it was typed, so that 007 stays "007".
func readText(key string, node *yaml.Node) (string, error) {
	if node.Kind != yaml.ScalarNode || isNull(node) {
		return "", errorAt(node.Line, "%s: want one value here; quote it if it is null or holds [, { or a colon", key)
	}
	return node.Value, nil
}
