package webapp

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "examples.wopf.dev", Version: "v1"}

// WebApp is a Deployment with a headless Service and a copy of its settings.
type WebApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status"`
}

// Spec is what a WebApp's author asks for.
type Spec struct {
	Image    string `json:"image"`
	Replicas int32  `json:"replicas"`
	// Settings is the name of a ConfigMap.
	Settings string `json:"settings"`
}

// Status is what the operator reports.
type Status struct {
	ReadyReplicas int32              `json:"readyReplicas"`
	Conditions    []metav1.Condition `json:"conditions,omitempty"`
}

// WebAppList is a page of a list of WebApps.
type WebAppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []WebApp `json:"items"`
}

func (app *WebApp) deepCopyInto(out *WebApp) {
	*out = *app
	app.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(app.Status.Conditions)
}

// DeepCopyObject implements runtime.Object.
func (app *WebApp) DeepCopyObject() runtime.Object {
	out := &WebApp{}
	app.deepCopyInto(out)
	return out
}

// DeepCopyObject implements runtime.Object.
func (list *WebAppList) DeepCopyObject() runtime.Object {
	out := &WebAppList{TypeMeta: list.TypeMeta, Items: make([]WebApp, len(list.Items))}
	list.ListMeta.DeepCopyInto(&out.ListMeta)
	for i := range list.Items {
		list.Items[i].deepCopyInto(&out.Items[i])
	}
	return out
}
