package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAPayloadArrivesByteForByte(t *testing.T) {
	const payload = "\xff\xfe-a,b\r\n\n\\ \x1b"
	path := filepath.Join(t.TempDir(), "payload")
	if err := os.WriteFile(path, []byte(payload+"\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	sh := newShell(t)
	subscriber := sh.listen("subscribe", "a,b", "-o", "payload", "-n", "5")

	sh.run("publish", "a,b", payload).prints("1\n")
	sh.run("publish", "a,b", "--file", path).prints("1\n")
	sh.pipe(payload, "publish", "a,b", "--file", "-").prints("1\n")
	sh.pipe("not read", "publish", "a,b", "").prints("1\n")
	sh.run("publish", "a,b", "--", "-1").prints("1\n")
	subscriber.wait().prints(payload + "\n" + payload + "\x00\n" + payload + "\n\n-1\n")
}

func TestLinesAreTheSameHoweverTheFileWasSaved(t *testing.T) {
	sh := newShell(t)
	for name, input := range map[string]string{
		"plain":            "a\né\n",
		"no final newline": "a\né",
		"CRLF":             "a\r\né\r\n",
		"empty lines":      "\na\r\n \t\r\né\n\n",
		"UTF-8 mark":       "\ufeffa\né\n",
		"UTF-16":           "\xff\xfea\x00\r\x00\n\x00\xe9\x00",
	} {
		subscriber := sh.listen("subscribe", name, "-o", "payload", "-n", "2")
		sh.pipe(input, "publish", name).prints("2\n")
		subscriber.wait().prints("a\né\n")
	}
}

func TestEmptyLinesAreAnnouncedOrKept(t *testing.T) {
	sh := newShell(t)
	subscriber := sh.listen("subscribe", "news", "-o", "payload", "-n", "5")
	if got := sh.pipe("a\n\nb\n", "publish", "news"); !strings.Contains(got.stderr, "empty lines skipped: 1") {
		t.Errorf("stderr = %q, want the skipped line announced", got.stderr)
	}
	sh.pipe("c\n\nd\n", "publish", "news", "--keep-empty").prints("3\n")
	subscriber.wait().prints("a\nb\nc\n\nd\n")
}

func TestALoneCarriageReturnIsKeptAndAnnouncedOnce(t *testing.T) {
	sh := newShell(t)
	subscriber := sh.listen("subscribe", "news", "-o", "payload", "-n", "2")
	got := sh.pipe("\na\rb\nc\rd\n", "publish", "news")
	if !strings.Contains(got.stderr, "line 2 has a carriage return") || strings.Contains(got.stderr, "line 3") {
		t.Errorf("stderr = %q", got.stderr)
	}
	subscriber.wait().prints("a\rb\nc\rd\n")
}

func TestManyLinesArriveWholeAndInOrder(t *testing.T) {
	const count = 100_000
	var input strings.Builder
	for i := range count {
		fmt.Fprintln(&input, "line", i)
	}
	sh := newShell(t)
	subscriber := sh.listen("subscribe", "news", "-o", "payload", "-n", fmt.Sprint(count))
	received := make(chan result, 1)
	go func() { received <- subscriber.wait() }()

	sh.pipe(input.String(), "publish", "news").prints(fmt.Sprintln(count))
	(<-received).prints(input.String())
}

func TestEachLineIsSentWithoutWaitingForTheNext(t *testing.T) {
	sh := newShell(t)
	subscriber, publisher := sh.listen("subscribe", "news"), sh.start("publish", "news")
	for _, line := range []string{"a\n", "b\n"} {
		publisher.write(line)
		subscriber.await(subscriber.stdout, "message\tnews\t"+line)
	}
	publisher.stdin.Close()
	publisher.wait().prints("2\n")
}

func TestARefusedLineIsReportedAtOnceAndStopsNoOther(t *testing.T) {
	sh := newShell(t)
	subscriber := sh.listen("subscribe", "news", "-o", "payload", "-n", "2")
	publisher := sh.start("publish", "news")
	publisher.write("a\n" + strings.Repeat("x", 1<<20+1) + "\n")
	publisher.await(publisher.stderr, "message 2: ")
	publisher.write("b\n")
	publisher.stdin.Close()

	publisher.wait().fails(exitFailure, "acknowledged 2 of the 3")
	subscriber.wait().prints("a\nb\n")
}

func TestUnusableInputIsNamed(t *testing.T) {
	sh := newShell(t)
	huge := strings.Repeat("x", 4<<20+1)
	sh.pipe("a\n"+huge, "publish", "news").fails(exitFailure, "line 2", "4 MiB", "acknowledged 1 of the 1")
	sh.pipe(huge, "publish", "news", "-f", "-").fails(exitFailure, "4 MiB")
	sh.run("publish", "news", "-f", filepath.Join(t.TempDir(), "missing")).fails(exitFailure, "missing")
}

func FuzzLinesDoNotDependOnHowTheInputIsRead(f *testing.F) {
	for _, input := range []string{"", "a\r\n\nb\r", "\ufeffa\n", "\xff\xfea\x00\n\x00", "\xef\n", "😀\n"} {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var whole, trickled []string
		collect := func(lines *[]string) func([]byte) error {
			return func(line []byte) error {
				*lines = append(*lines, string(line))
				return nil
			}
		}
		err1 := eachLine(bytes.NewReader(input), collect(&whole))
		err2 := eachLine(iotest.OneByteReader(bytes.NewReader(input)), collect(&trickled))
		if err1 != nil || err2 != nil || !slices.Equal(whole, trickled) || strings.Contains(strings.Join(whole, ""), "\n") {
			t.Errorf("read whole: %q, %v; byte by byte: %q, %v", whole, err1, trickled, err2)
		}
	})
}
