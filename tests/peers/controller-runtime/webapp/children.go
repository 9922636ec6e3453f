package webapp

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	appLabel      = "app"
	containerName = "app"
	port          = 80
)

// child is the wanted content of one child. It names only the operator's own fields, so that the server's defaults
// never look like drift. Comparing those fields is much cheaper than CreateOrUpdate's copy and deep comparison.
type child[P any] interface {
	matches(live P) bool
	set(object P)
}

func labelsOf(app *WebApp) map[string]string {
	return map[string]string{appLabel: app.Name}
}

type configMap struct{ data map[string]string }

func (wanted configMap) matches(live *corev1.ConfigMap) bool {
	return maps.Equal(live.Data, wanted.data)
}

func (wanted configMap) set(object *corev1.ConfigMap) {
	object.Data = maps.Clone(wanted.data)
}

type service struct{ app *WebApp }

func (wanted service) matches(live *corev1.Service) bool {
	spec := &live.Spec
	return maps.Equal(spec.Selector, labelsOf(wanted.app)) && len(spec.Ports) == 1 && spec.Ports[0].Port == port
}

func (wanted service) set(object *corev1.Service) {
	object.Spec.ClusterIP = corev1.ClusterIPNone
	object.Spec.Selector = labelsOf(wanted.app)
	object.Spec.Ports = []corev1.ServicePort{{Port: port}}
}

type deployment struct{ app *WebApp }

func isAppContainer(container corev1.Container) bool {
	return container.Name == containerName
}

func (wanted deployment) matches(live *appsv1.Deployment) bool {
	app := wanted.app
	template := &live.Spec.Template
	position := slices.IndexFunc(template.Spec.Containers, isAppContainer)
	if position < 0 || *live.Spec.Replicas != app.Spec.Replicas || template.Labels[appLabel] != app.Name {
		return false
	}
	container := &template.Spec.Containers[position]
	sources := container.EnvFrom
	return container.Image == app.Spec.Image &&
		len(sources) == 1 && sources[0].ConfigMapRef != nil && sources[0].ConfigMapRef.Name == app.Name
}

func (wanted deployment) set(object *appsv1.Deployment) {
	app := wanted.app
	object.Spec.Replicas = new(app.Spec.Replicas)
	object.Spec.Selector = &metav1.LabelSelector{MatchLabels: labelsOf(app)}
	template := &object.Spec.Template
	template.Labels = labels.Merge(template.Labels, labelsOf(app))
	if !slices.ContainsFunc(template.Spec.Containers, isAppContainer) {
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{Name: containerName})
	}
	container := &template.Spec.Containers[slices.IndexFunc(template.Spec.Containers, isAppContainer)]
	container.Image = app.Spec.Image
	source := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: app.Name}}
	container.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: source}}
}
