package yamltext

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Packed is a text that is kept compressed, and unpacked one document at a time. A pipe cannot be
// read twice, and a temporary file would put Secrets on a disk.
type Packed struct {
	open func() io.Reader // out of fmt's sight
}

// Pack reads what [Read] does.
func Pack(r io.Reader) (*Packed, error) {
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.BestSpeed) // the level is valid
	err := cmp.Or(copyText(packer, r), packer.Close())
	return &Packed{func() io.Reader { return flate.NewReader(bytes.NewReader(packed.Bytes())) }}, err
}

// Document is the text from one separator to the next. Its nodes' offsets count from its start.
type Document struct {
	Text string
	// Index and LinesBefore say how much of the input comes before it.
	Index, LinesBefore int

	aliasBudget *int
}

// Each visits the documents, which together are the whole text.
func (p *Packed) Each(visit func(Document) error) error {
	documents, searched := bufio.NewScanner(p.open()), 0
	documents.Buffer(nil, 2*maxBytes) // UTF-16 can grow by half
	documents.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		const lookahead = len("\n--- ")
		end := documentEnd(data, searched)
		if len(data) == 0 || (!atEOF && end+lookahead > len(data)) {
			searched = max(0, end-lookahead)
			return 0, nil, nil
		}
		searched = 0
		return end, data[:end], nil
	})
	for d := (Document{aliasBudget: new(aliasBytes)}); documents.Scan(); d.Index++ {
		d.Text = documents.Text()
		*d.aliasBudget += aliasFactor * len(d.Text)
		if err := visit(d); err != nil {
			return err
		}
		d.LinesBefore += CountLines(d.Text)
	}
	return documents.Err()
}

// EachObject is [EachObject] for one document.
func (d Document) EachObject(visit func(kind metav1.TypeMeta, object *Node) error) error {
	s := source{text: d.Text, aliasBudget: d.aliasBudget, documentsBefore: d.Index, linesBefore: d.LinesBefore}
	return s.parse(func(document *Node) error { return visitObjects(document, metav1.TypeMeta{}, visit) })
}

// CountLines counts the line breaks of any system.
func CountLines(text string) int {
	return strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
}
