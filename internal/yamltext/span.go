package yamltext

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Span is a range of bytes in the input.
type Span struct{ Start, End int }

// Span returns the bytes of the input that hold Text()[from:to], through any quotes, escapes,
// folded lines and enclosing strings. That part must not begin or end with white space.
func (n *Node) Span(from, to int) (span Span, found bool) {
	if n.offsets == nil {
		n.offsets = n.locate()
	}
	if from >= to || 2*to > len(n.offsets) {
		return Span{}, false
	}
	span = Span{int(n.offsets[2*from]), int(n.offsets[2*to-1])}
	if host := n.source.host; host != nil {
		return host.Span(span.Start, span.End)
	}
	return span, true
}

// NullSpan returns the bytes of a null: none, ~ or null.
func (n *Node) NullSpan() Span { return Span{n.Start, n.Start + len(n.value)} }

// locate returns a start and an end for each byte of the value, as far as it can. Every style of
// scalar adds and removes only white space, so all other characters can be paired off in order.
func (n *Node) locate() []int32 {
	text, at := n.source.text, n.Start
	if n.quote == '|' {
		at += max(0, strings.IndexAny(text[at:], "\r\n"))
	} else if n.quote != 0 {
		at++
	}
	offsets := make([]int32, 0, 2*len(n.value))
	for _, want := range n.value {
		start := at
		for got := ' '; !isSpace(want) && got != want; {
			if at >= len(text) || !isSpace(got) {
				return offsets
			}
			var width int
			got, width = n.character(text[at:])
			start, at = at, at+width
		}
		for range utf8.RuneLen(want) {
			offsets = append(offsets, int32(start), int32(at))
		}
	}
	return offsets
}

var (
	escapes      = map[byte]rune{'0': 0, 'a': '\a', 'b': '\b', 't': '\t', 'n': '\n', 'v': '\v', 'f': '\f', 'r': '\r', 'e': 0x1b, 'N': 0x85, '_': 0xa0, 'L': 0x2028, 'P': 0x2029}
	escapeDigits = map[byte]int{'x': 2, 'u': 4, 'U': 8}
)

// character decodes the first character of a scalar's remaining text.
func (n *Node) character(text string) (r rune, width int) {
	switch {
	case n.quote == '\'' && strings.HasPrefix(text, "''"):
		return '\'', 2
	case n.quote != '"' || text[0] != '\\' || len(text) < 2:
		return utf8.DecodeRuneInString(text)
	}
	if r, found := escapes[text[1]]; found {
		return r, 2
	}
	width = 2 + escapeDigits[text[1]]
	code, err := strconv.ParseInt(text[2:min(width, len(text))], 16, 32)
	if err != nil {
		r, width = utf8.DecodeRuneInString(text[1:])
		return r, 1 + width
	}
	if r = rune(code); r >= 0xd800 && r < 0xdc00 && len(text) >= 12 {
		low, _ := n.character(text[6:12])
		return utf16.DecodeRune(r, low), 12
	}
	return r, width
}

func isBreak(r rune) bool { return r == '\n' || r == '\r' || r == 0x85 || r == 0x2028 || r == 0x2029 }

func isSpace(r rune) bool { return r == ' ' || r == '\t' || isBreak(r) }
