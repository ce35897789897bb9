package cli

import (
	"bufio"
	"cmp"
	"maps"
	"slices"
	"unicode/utf8"
)

// column is what the rows have shown of one.
type column struct {
	lengths map[int]int // how many cells have each
	used    bool
	width   int
}

func writeAligned(out *bufio.Writer, rows [][]string) {
	writeRows(out, rows[0], func(write func([]string)) {
		for _, row := range rows[1:] {
			write(row)
		}
	})
}

// writeRows goes through the rows twice, and holds none. It leaves out the empty columns, but for the namespace, as kubectl does.
func writeRows(out *bufio.Writer, heading []string, rows func(write func([]string))) {
	columns, count, last := make([]column, len(heading)), 0, 0
	for i := range columns {
		columns[i] = column{lengths: map[int]int{}, used: heading[i] == "NAMESPACE"}
	}
	rows(func(cells []string) {
		count++
		for i, cell := range cells {
			columns[i].lengths[utf8.RuneCountInString(Escape(cell))]++
			columns[i].used = columns[i].used || (cell != "" && cell != "-")
		}
	})
	for i, c := range columns {
		if c.used {
			columns[i].width, last = max(len(heading[i]), c.usualLength(count)), i
		}
	}
	write := func(cells []string) { // the caller's Flush reports a failure
		for i, cell := range cells[:last] {
			if cell = Escape(cell); columns[i].used {
				_, _ = out.WriteString(cell)
				for range max(columns[i].width-utf8.RuneCountInString(cell), 0) + 2 {
					_ = out.WriteByte(' ')
				}
			}
		}
		_, _ = out.WriteString(Escape(cells[last]))
		_ = out.WriteByte('\n')
	}
	write(heading)
	rows(write)
}

// usualLength lets a cell that is far longer than the median push only its own row aside.
func (c column) usualLength(rows int) (longest int) {
	const slack = 24
	shorter, median := 0, 0
	for _, length := range slices.Sorted(maps.Keys(c.lengths)) {
		if shorter <= (rows-1)/2 {
			median = length
		}
		if shorter += c.lengths[length]; length <= median+slack {
			longest = length
		}
	}
	return longest
}

func dashed(cells []string) []string {
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	return cells
}
