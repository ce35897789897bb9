package phrase

import (
	"strings"
)

// Closest returns the candidate that a word is likeliest to be a typo of, or "" if none is close.
func Closest(word string, candidates []string) (closest string) {
	word = strings.ToLower(word)
	least := min(len(word)/3, 2) + 1
	for _, candidate := range candidates {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= least {
			continue
		}
		if edits := typos(word, strings.ToLower(candidate)); edits < least {
			closest, least = candidate, edits
		}
	}
	return closest
}

// typos counts the bytes to add, drop, replace or swap with a neighbour.
func typos(a, b string) int {
	edits := make([][]int, len(a)+1)
	for i := range edits {
		edits[i] = make([]int, len(b)+1)
		for j := range edits[i] {
			switch {
			case i == 0 || j == 0:
				edits[i][j] = i + j
			case a[i-1] == b[j-1]:
				edits[i][j] = edits[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				edits[i][j] = 1 + min(edits[i-2][j-2], edits[i-1][j], edits[i][j-1])
			default:
				edits[i][j] = 1 + min(edits[i-1][j-1], edits[i-1][j], edits[i][j-1])
			}
		}
	}
	return edits[len(a)][len(b)]
}
