package input

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Expand spells out the aliases and merge keys of a file's documents, in place. They must
// come from Reader.YAML, which refuses an alias that contains itself or grows too large.
//
// An alias becomes its anchor's value, and keeps its own line. A mapping gets the pairs
// that it merges after its own. Its own keys win over merged ones, and those merged first
// win over later ones.
//
// Two faults are left for the caller, since programs differ in whether they accept them: a
// key that one mapping gives twice, and a merge key whose value is not a mapping.
func Expand(documents []*yaml.Node) {
	for _, document := range documents {
		expand(document)
	}
}

// IsMergeKey tells whether a key is <<. After Expand, the value of such a key is something
// that could not be merged.
func IsMergeKey(key *yaml.Node) bool { return key.ShortTag() == "!!merge" }

func expand(node *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		// An anchor stands before its aliases, so it has been expanded already.
		line := node.Line
		*node = *node.Alias
		node.Line = line
		return
	}
	for _, child := range node.Content {
		expand(child)
	}
	if node.Kind == yaml.MappingNode {
		applyMerges(node)
	}
}

func applyMerges(mapping *yaml.Node) {
	var pairs, sources []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if !IsMergeKey(key) {
			pairs = append(pairs, key, value)
			continue
		}
		mappings, rest := splitMerge(value)
		sources = append(sources, mappings...)
		if rest != nil {
			pairs = append(pairs, key, rest)
		}
	}
	if len(sources) > 0 {
		pairs = inherit(pairs, sources)
	}
	mapping.Content = pairs
}

// splitMerge parts the value of a merge key into its mappings and the rest, which may be nil.
func splitMerge(value *yaml.Node) (mappings []*yaml.Node, rest *yaml.Node) {
	if value.Kind == yaml.MappingNode {
		return []*yaml.Node{value}, nil
	}
	if value.Kind != yaml.SequenceNode {
		return nil, value
	}
	others := &yaml.Node{Kind: yaml.SequenceNode, Line: value.Line}
	for _, item := range value.Content {
		if item.Kind == yaml.MappingNode {
			mappings = append(mappings, item)
		} else {
			others.Content = append(others.Content, item)
		}
	}
	if len(others.Content) == 0 {
		return mappings, nil
	}
	return mappings, others
}

// inherit adds to pairs those of each source whose keys are not taken yet.
func inherit(pairs, sources []*yaml.Node) []*yaml.Node {
	taken := map[string]bool{}
	take := func(pairs []*yaml.Node) {
		for pair := range slices.Chunk(pairs, 2) {
			taken[pair[0].Value] = true
		}
	}
	take(pairs)
	for _, source := range sources {
		for pair := range slices.Chunk(source.Content, 2) {
			if !taken[pair[0].Value] {
				pairs = append(pairs, pair...)
			}
		}
		take(source.Content)
	}
	return pairs
}
