package main

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/manifests"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// section is a type of the API. Go has its name and the order of its fields, and
// the CRD all else.
type section struct {
	of     reflect.Type
	schema apiextensions.JSONSchemaProps
}

// apiPage has a section for each of Howdah's types, in the order in which they are met.
type apiPage struct {
	*strings.Builder
	sections []section
}

func writeAPI(text *strings.Builder) error {
	page := &apiPage{Builder: text}
	page.WriteString("# API\n\nThe resources of `" + v1.GroupVersion.String() + "`: [Postgresql](#postgresql) and " +
		"[PostgresqlBackup](#postgresqlbackup). " +
		"`kubectl explain` has the same,\nand the fields of Kubernetes' own types too. The operator checks more " +
		"than the bounds given here.\n")
	for _, resource := range []struct {
		of         reflect.Type
		definition []byte
	}{
		{reflect.TypeFor[v1.Postgresql](), manifests.PostgresqlDefinition},
		{reflect.TypeFor[v1.PostgresqlBackup](), manifests.PostgresqlBackupDefinition},
	} {
		var definition apiextensions.CustomResourceDefinition
		if err := yaml.Unmarshal(resource.definition, &definition); err != nil {
			return err
		}
		page.write(section{resource.of, *definition.Spec.Versions[0].Schema.OpenAPIV3Schema})
	}
	return nil
}

// write adds a section, and then those that it is the first to refer to.
func (p *apiPage) write(s section) {
	fmt.Fprintf(p, "\n## %s\n\n| Field | Type | Default | |\n|---|---|---|---|\n", s.of.Name())
	known := len(p.sections)
	for _, field := range reflect.VisibleFields(s.of) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		schema, ok := s.schema.Properties[name]
		if !ok || s.schema.Properties["apiVersion"].Type != "" && name != "spec" && name != "status" {
			continue
		}
		fallback := ""
		if schema.Default != nil && string(schema.Default.Raw) != "{}" {
			fallback = code(*schema.Default)
		} else if schema.Default == nil && slices.Contains(s.schema.Required, name) {
			fallback = "required"
		}
		fmt.Fprintf(p, "| `%s` | %s | %s | %s |\n", name, p.typeOf(field.Type, schema), fallback,
			cell(schema.Description+" "+bounds(schema)))
	}
	for _, next := range slices.Clone(p.sections[known:]) {
		p.write(next)
	}
}

func (p *apiPage) typeOf(t reflect.Type, schema apiextensions.JSONSchemaProps) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return p.typeOf(t.Elem(), schema)
	case t.Kind() == reflect.Slice && schema.Items != nil:
		return "list of " + p.typeOf(t.Elem(), *schema.Items.Schema)
	case t.Kind() == reflect.Slice && schema.Type != "string":
		// Its schema is left out of the CRD.
		return "list of " + p.typeOf(t.Elem(), apiextensions.JSONSchemaProps{})
	case t.Kind() == reflect.Map && schema.AdditionalProperties != nil:
		return "map of " + p.typeOf(t.Elem(), *schema.AdditionalProperties.Schema)
	case len(schema.Enum) > 0:
		var values []string
		for _, value := range schema.Enum {
			values = append(values, code(value))
		}
		return strings.Join(values, ", ")
	case t.Kind() == reflect.Struct && strings.HasPrefix(t.PkgPath(), "k8s.io/"):
		return "Kubernetes' " + t.Name()
	case len(schema.Properties) > 0:
		if !slices.ContainsFunc(p.sections, func(s section) bool { return s.of == t }) {
			p.sections = append(p.sections, section{t, schema})
		}
		return fmt.Sprintf("[%s](#%s)", t.Name(), strings.ToLower(t.Name()))
	}
	return cmp.Or(schema.Type, "string, number or boolean")
}

func bounds(schema apiextensions.JSONSchemaProps) (text string) {
	if schema.Minimum != nil {
		text += fmt.Sprintf("At least %.0f. ", *schema.Minimum)
	}
	if schema.Maximum != nil {
		text += fmt.Sprintf("At most %.0f. ", *schema.Maximum)
	}
	if schema.MaxLength != nil {
		text += fmt.Sprintf("At most %d characters. ", *schema.MaxLength)
	}
	if most := cmp.Or(schema.MaxItems, schema.MaxProperties); most != nil {
		text += fmt.Sprintf("At most %d entries. ", *most)
	}
	return text
}

func code(value apiextensions.JSON) string { return "`" + strings.Trim(string(value.Raw), `"`) + "`" }

// cell keeps a comment from being read as Markdown.
func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace(strings.Join(strings.Fields(text), " "))
}
