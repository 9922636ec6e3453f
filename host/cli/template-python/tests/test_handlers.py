import wopf
from handlers import Spec, WebApp, reconcile

SHOP = WebApp(metadata=wopf.Metadata(name="shop"), spec=Spec(image="nginx", settings="colors", replicas=2))
COLORS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "colors"}, "data": {"SKY": "blue"}}


def test_it_waits_for_its_settings_and_then_for_its_replicas(host):
    assert host.given(SHOP).run(reconcile, "WebApp/shop").condition("Ready")["reason"] == "NotFound"
    assert host.given(COLORS).run(reconcile, "WebApp/shop").condition("Ready")["reason"] == "Progressing"
    assert host.get("ConfigMap/shop")["data"] == {"SKY": "blue"}

    host.patch("Deployment/shop", {"status": {"readyReplicas": 2}})
    assert host.run(reconcile, "WebApp/shop").condition("Ready")["status"] == "True"
    assert host.run(reconcile, "WebApp/shop").writes == []


def test_a_change_of_the_settings_reaches_the_copy_on_a_real_api_server(cluster):
    cluster.apply(COLORS)
    cluster.apply(SHOP)
    cluster.wait_for("configmap/shop", lambda copy: copy["data"]["SKY"] == "blue")
    cluster.kubectl("patch", "configmap/colors", "-p", '{"data": {"SKY": "grey"}}')
    cluster.wait_for("configmap/shop", lambda copy: copy["data"]["SKY"] == "grey")
