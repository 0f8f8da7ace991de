package zalando

import (
	"math"
	"reflect"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// decode reads one of Kubernetes' own types. Unlike a JSON decoder it takes a
// number for text and the reverse, and knows the line of each fault.
func decode[T any](v *value) (decoded T) {
	decodeInto(v, reflect.ValueOf(&decoded).Elem())
	return decoded
}

func decodeInto(v *value, into reflect.Value) {
	v.read = true
	if !v.given() {
		return
	}
	switch target := into.Addr().Interface().(type) {
	case *resource.Quantity:
		*target = v.quantity()
		return
	case *intstr.IntOrString:
		*target = intstr.Parse(v.word())
		return
	case *metav1.Time, *metav1.FieldsV1:
		v.skip("only the API server sets it")
		return
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		decodeInto(v, into.Elem())
	case reflect.String:
		into.SetString(v.freeText())
	case reflect.Bool:
		into.SetBool(v.on())
	case reflect.Int32:
		into.SetInt(v.integer(math.MinInt32, math.MaxInt32))
	case reflect.Int64:
		into.SetInt(v.integer(-1<<53, 1<<53))
	case reflect.Slice:
		items := v.items()
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			decodeInto(item, into.Index(i))
		}
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for _, entry := range v.entries() {
			element := reflect.New(into.Type().Elem()).Elem()
			decodeInto(entry, element)
			into.SetMapIndex(reflect.ValueOf(entry.key).Convert(into.Type().Key()), element)
		}
	case reflect.Struct:
		decodeFields(v, into)
	default:
		v.refuse("cannot be read as %s", strconv.Quote(into.Type().String()))
	}
}

func decodeFields(v *value, into reflect.Value) {
	for field, target := range into.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "":
			decodeInto(v, target)
		case options == "" && target.Kind() != reflect.Pointer:
			decodeInto(v.get(name).required(), target)
		default:
			decodeInto(v.get(name), target)
		}
	}
}
